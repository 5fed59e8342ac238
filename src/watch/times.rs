//! When a file was last changed.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

use crate::task::Timestamp;

pub fn changed_at(path: &Path) -> Option<Timestamp> {
    fs::metadata(path).ok().as_ref().map(change_time)
}

/// The ctime, which unlike the mtime is not carried over by `mv`, `cp -p` or an archive.
pub fn change_time(metadata: &Metadata) -> Timestamp {
    let millis = metadata.ctime().saturating_mul(1000) + metadata.ctime_nsec() / 1_000_000;
    let at = Timestamp::from_millis(millis.try_into().unwrap_or(0));
    // A time in the future comes from another machine's clock, and would always look like an edit.
    if at > Timestamp::now().plus(Duration::from_secs(2)) { Timestamp::from_millis(0) } else { at }
}
