//! A log's folder and the names of its files. A folder that is not private is never used.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::os::files::{create_private_dir, is_private_dir};

/// Where one task's output is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    /// A folder of segments, directly inside the private root of all logs.
    pub dir: PathBuf,
    /// A random number, by which cursors of another log, or of a purged one, are recognised.
    pub id: u32,
}

impl Log {
    /// The file with the latest output, for a person to read.
    pub fn newest_file(&self) -> Option<PathBuf> {
        self.segments().last().map(|&start| self.data_path(start))
    }

    /// The size of all segments and their indexes.
    pub fn bytes_on_disk(&self) -> u64 {
        self.segments().into_iter().map(|start| self.segment_size(start)).sum()
    }

    /// Deletes the folder, unless its root is not private. A missing one is no error.
    pub fn remove(&self) -> io::Result<()> {
        let removed = fs::symlink_metadata(&self.dir).and_then(|_| {
            require_private(self.root())?;
            fs::remove_dir_all(&self.dir)
        });
        match removed {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    /// Makes the root and the folder where they are missing. Fails unless both are private.
    pub(super) fn create(&self) -> io::Result<()> {
        for dir in [self.root(), &self.dir] {
            create_private_dir(dir)?;
            require_private(dir)?;
        }
        Ok(())
    }

    pub(super) fn is_private(&self) -> bool {
        is_private_dir(self.root()) && is_private_dir(&self.dir)
    }

    /// The first offset of each segment, oldest first. A folder that is not private has none.
    pub(super) fn segments(&self) -> Vec<u64> {
        if !self.is_private() {
            return Vec::new();
        }
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let mut starts: Vec<u64> = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .filter_map(|entry| segment_start(entry.file_name().to_str()?))
            .collect();
        starts.sort_unstable();
        starts
    }

    pub(super) fn data_path(&self, start: u64) -> PathBuf {
        self.dir.join(format!("{start:016x}.log"))
    }

    pub(super) fn index_path(&self, start: u64) -> PathBuf {
        self.dir.join(format!("{start:016x}.idx"))
    }

    pub(super) fn checkpoint_path(&self) -> PathBuf {
        self.dir.join("screen")
    }

    pub(super) fn segment_size(&self, start: u64) -> u64 {
        file_size(&self.data_path(start)) + file_size(&self.index_path(start))
    }

    /// The index is removed first: segments are found by their data files, so an index without one
    /// would never be removed.
    pub(super) fn remove_segment(&self, start: u64) {
        let _ = fs::remove_file(self.index_path(start));
        let _ = fs::remove_file(self.data_path(start));
    }

    fn root(&self) -> &Path {
        self.dir.parent().unwrap_or(&self.dir)
    }
}

fn require_private(dir: &Path) -> io::Result<()> {
    if is_private_dir(dir) {
        return Ok(());
    }
    let cause = format!("{} is not a private folder of this user", dir.display());
    Err(io::Error::new(ErrorKind::PermissionDenied, cause))
}

/// The size of the file at `path`, or zero if it is missing.
pub(super) fn file_size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |meta| meta.len())
}

fn segment_start(file_name: &str) -> Option<u64> {
    let digits = file_name.strip_suffix(".log").filter(|digits| digits.len() == 16)?;
    // No real offset sets the top bit. Refusing such names keeps sums of offsets from overflowing.
    u64::from_str_radix(digits, 16).ok().filter(|start| start.leading_zeros() > 0)
}
