//! A lock that shows whether its holder is alive, across pid namespaces too.

use std::{
    fs::File,
    io::{self, ErrorKind},
    path::Path,
};

use rustix::{
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
    process::{Flock, FlockType, fcntl_getlk},
};

use super::files::{self, FileId};

/// A POSIX record lock, which unlike `flock` can be asked about without being taken.
///
/// Children do not inherit it. Closing any descriptor of the file drops it, so its holder must
/// not open the file again, not even through [`LivenessLock::is_held`].
#[derive(Debug)]
pub struct LivenessLock {
    _file: File,
    /// The file that is locked.
    pub id: FileId,
}

impl LivenessLock {
    /// Takes the lock, or gives `None` if another process holds it.
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let file = files::private().write(true).open(path)?;
            match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::AGAIN | Errno::ACCESS) => return Ok(None),
                locked => locked?,
            }
            // A lock on a file that was removed meanwhile would keep nobody out.
            if files::is_at(&file, path)? {
                return Ok(Some(Self { id: FileId::of(&file.metadata()?), _file: file }));
            }
        }
    }

    /// Whether another process holds the lock. Needs no right to write.
    pub fn is_held(path: &Path) -> io::Result<bool> {
        match File::open(path) {
            Ok(file) => Self::is_held_on(&file),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub fn is_held_on(file: &File) -> io::Result<bool> {
        Ok(fcntl_getlk(file, &Flock::from(FlockType::WriteLock))?.is_some())
    }
}
