//! The top of the state folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::files;
use crate::{
    error::{Error, Result},
    os,
};

const FORMAT: u32 = 1;

/// A user's state folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// Refuses a folder that a later version has written.
    pub fn open(root: PathBuf) -> Result<Self> {
        let path = root.join("format");
        match files::read(&path)?.map(|text| text.trim().parse::<u32>()) {
            None | Some(Ok(FORMAT)) => Ok(Self { root }),
            Some(Ok(format)) => Err(Error::internal(format!(
                "{} has format {format}, and this taskward knows {FORMAT}; upgrade taskward",
                root.display()
            ))),
            Some(Err(_)) => Err(Error::internal(format!(
                "{} is corrupt; remove that file and try again",
                path.display()
            ))),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the answers of the user's shell about its `PATH` are remembered.
    pub fn shell_paths_dir(&self) -> PathBuf {
        self.root.join("shell-paths")
    }

    /// A private folder for logs, inside `base` or else the system's usual place.
    ///
    /// Its name is random and recorded here: no other user can create it first, and a client with
    /// another `TMPDIR` finds it.
    pub fn log_root(&self, base: Option<&Path>) -> Result<PathBuf> {
        if let Some(root) = self.recorded_log_root(base) {
            return Ok(root);
        }
        let parent = base.map_or_else(os::default_log_base, Path::to_owned);
        let made = fs::create_dir_all(&parent)
            .and_then(|()| os::files::private_temp_dir(&parent, "taskward-"));
        let root = made.map_err(|cause| {
            let error =
                Error::io(format_args!("make a log folder in {}", parent.display()), &cause);
            Error::internal(format!("{error}; TASKWARD_LOG_DIR can name another place"))
        })?;
        files::write(&self.log_root_record(base), root.path().as_os_str().as_encoded_bytes())?;
        Ok(root.keep())
    }

    /// The folder that [`Store::log_root`] last made for `base`, if it is still ours.
    pub fn recorded_log_root(&self, base: Option<&Path>) -> Option<PathBuf> {
        let root = PathBuf::from(files::read(&self.log_root_record(base)).ok()??);
        os::files::is_private_dir(&root).then_some(root)
    }

    fn log_root_record(&self, base: Option<&Path>) -> PathBuf {
        self.root.join(match base {
            Some(base) => files::id("log-root", base.as_os_str().as_encoded_bytes()),
            None => "log-root".into(),
        })
    }

    /// Makes the folder on its first use.
    pub(super) fn create(&self) -> Result<()> {
        let format = self.root.join("format");
        if format.exists() { Ok(()) } else { files::write(&format, format!("{FORMAT}\n")) }
    }
}
