//! When a file was last changed.

use std::{
    fs::{self, Metadata},
    path::Path,
    time::Duration,
};

use crate::{os::files, task::Timestamp};

pub fn changed_at(path: &Path) -> Option<Timestamp> {
    fs::metadata(path).ok().as_ref().map(change_time)
}

/// The ctime, which unlike the mtime is not carried over by `mv`, `cp -p` or an archive.
pub fn change_time(metadata: &Metadata) -> Timestamp {
    let at = Timestamp::from_millis(files::change_millis(metadata));
    // A time in the future comes from another machine's clock, and would always look like an edit.
    if at > Timestamp::now().plus(Duration::from_secs(2)) { Timestamp::from_millis(0) } else { at }
}
