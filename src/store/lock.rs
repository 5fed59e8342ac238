//! File locks, which exclude other processes and also other callers in this process.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::{Duration, Instant},
};

use tokio::sync::{Mutex as Queue, OwnedMutexGuard};

use super::files;
use crate::{
    error::{Error, Result},
    os,
};

/// An exclusive lock on a file, until dropped.
#[derive(Debug)]
pub struct Lock {
    file: File,
    /// The head of this process's queue for the lock.
    place: Option<OwnedMutexGuard<()>>,
}

impl Lock {
    /// No holder keeps a lock for longer than it takes to start or clear a task.
    const TIMEOUT: Duration = Duration::from_secs(15);

    pub async fn take(path: &Path) -> Result<Self> {
        let began = Instant::now();
        // Polling is unfair, so a busy server's own callers would starve each other.
        let place = queue_for(path).lock_owned().await;
        loop {
            if let Some(mut lock) = Self::try_take(path)? {
                lock.place = Some(place);
                return Ok(lock);
            }
            if began.elapsed() >= Self::TIMEOUT {
                break;
            }
            tokio::time::sleep((began.elapsed() / 8).min(Duration::from_millis(20))).await;
        }
        Err(Error::internal(format!(
            "another taskward process has held {} for 15 s; if it is suspended, resume or end it",
            path.display()
        )))
    }

    /// `None` if someone else has it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = files::open(path, files::private().write(true))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(cause)) => return Err(Error::state("lock", path, &cause)),
        }
        Ok(Self::unless_removed(file, path))
    }

    /// Blocks the thread, so it is only for a lock that is held for an instant.
    pub fn take_blocking(path: &Path) -> Result<Self> {
        loop {
            let file = files::open(path, files::private().write(true))?;
            file.lock().map_err(|cause| Error::state("lock", path, &cause))?;
            if let Some(lock) = Self::unless_removed(file, path) {
                return Ok(lock);
            }
        }
    }

    /// The last holder may have removed the file, and a lock on that keeps nobody out.
    fn unless_removed(file: File, path: &Path) -> Option<Self> {
        os::files::is_at(&file, path).unwrap_or(false).then_some(Self { file, place: None })
    }

    /// A handle that keeps the lock even if this process is killed, until this value is dropped.
    pub fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }
}

impl Drop for Lock {
    /// Closing is not enough while a child, between fork and exec, shares the descriptor.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// The queue in which this process's tasks wait for the lock at `path`, first come first served.
fn queue_for(path: &Path) -> Arc<Queue<()>> {
    static QUEUES: Mutex<BTreeMap<PathBuf, Weak<Queue<()>>>> = Mutex::new(BTreeMap::new());
    let mut queues = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
    queues.retain(|_, queue| queue.strong_count() > 0);
    let queue = queues.get(path).and_then(Weak::upgrade).unwrap_or_default();
    queues.insert(path.to_owned(), Arc::downgrade(&queue));
    queue
}
