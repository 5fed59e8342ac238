//! The mark that all of a run's processes inherit, by which its orphans are recognised.
//!
//! It is a variable. macOS hides the environment of its own programs, such as `/bin/sh`, and a
//! server may overwrite its environment with a title. So there the processes also inherit an empty
//! open file, whose position is a hash of the variable's value.

use std::{
    ffi::OsString,
    io::{Seek, SeekFrom},
};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use sha2::{Digest, Sha256};

use super::{
    detach::KEEPER_ARGUMENT, files::Handle, identity::Status, native::platform, process::lineage,
};

/// Holds a value unique to one run, which all of the run's processes inherit.
pub const MARKER_VARIABLE: &str = "TASKWARD_RUN";
/// Above the numbers that programs and scripts choose, and below the 256 that macOS allows.
const MARKER_DESCRIPTOR: i32 = 199;

pub(super) struct Marker {
    entry: OsString,
    offset: u64,
}

impl Marker {
    pub fn new(value: &str) -> Self {
        let hash = Sha256::digest(value).iter().fold(0, |sum: u64, &it| sum << 8 | u64::from(it));
        // Between 4 and 8 TiB: within what file systems allow, and beyond any file in use.
        let offset = 1 << 42 | hash >> 22;
        Self { entry: format!("{MARKER_VARIABLE}={value}").into(), offset }
    }

    /// Whether the process has the marker, other than through a keeper that the run started.
    ///
    /// A keeper above it that lacks the marker does not matter: that is the run's own keeper, or
    /// an outer one that has adopted the run's orphans.
    pub fn matches(&self, status: &Status) -> bool {
        let is_inner_keeper = |above: Status| is_keeper(above.pid) && self.is_on(above.pid);
        self.is_on(status.pid)
            && status.process().is_alive()
            && !lineage(status.clone()).any(is_inner_keeper)
    }

    fn is_on(&self, pid: u32) -> bool {
        platform().file_offset(pid, MARKER_DESCRIPTOR) == Some(self.offset)
            || platform().environment(pid).contains(&self.entry)
    }
}

/// Marks each child that is started until the result is dropped. `None` where that is not needed,
/// and where no file can be made, which leaves the variable to do the job alone.
pub fn open_marker_file(value: &str) -> Option<Handle> {
    if platform().has_subreaper() {
        return None;
    }
    let mut file = tempfile::tempfile().ok()?;
    file.seek(SeekFrom::Start(Marker::new(value).offset)).ok()?;
    let inherited = fcntl_dupfd_cloexec(&file, MARKER_DESCRIPTOR).ok()?;
    fcntl_setfd(&inherited, FdFlags::empty()).ok()?;
    Some(inherited)
}

pub(super) fn is_keeper(pid: u32) -> bool {
    platform().arguments(pid).get(1).is_some_and(|argument| argument == KEEPER_ARGUMENT)
}
