//! Expands the `~` that people write in paths.

use std::{
    env,
    path::{Path, PathBuf},
};

/// `path`, with a leading `~` as the home folder.
pub fn expand_tilde(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| path.into())
}
