//! Raises a server's limit on open files, without passing the higher limit on to tasks.

use std::{process::Command, sync::OnceLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::raw;

/// Room for all of a server's connections. macOS refuses more than 10,240.
const WANTED: u64 = 8192;

/// The limit that this process had before it raised it.
static INHERITED: OnceLock<Rlimit> = OnceLock::new();

/// Raises the soft limit, as far as the hard one allows.
pub fn raise_open_limit() {
    let inherited = getrlimit(Resource::Nofile);
    let raised = WANTED.min(inherited.maximum.unwrap_or(WANTED));
    if inherited.current.is_some_and(|current| current < raised)
        && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..inherited }).is_ok()
    {
        let _ = INHERITED.set(inherited);
    }
}

/// A task must get the limit of the user's terminal: `select`, for one, fails above 1,024.
pub(super) fn restore_in(command: &mut Command) {
    if let Some(&limit) = INHERITED.get() {
        raw::limit_open_files(command, limit);
    }
}
