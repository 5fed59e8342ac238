//! Small private files: read whole, replaced in one step, and locked.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::{Duration, Instant},
};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};

use crate::error::{Error, Result};

/// `None` if there is no such file. Invalid UTF-8 is replaced, for the parser to refuse.
pub fn read(path: &Path) -> Result<Option<String>> {
    let bytes = if_present(fs::read(path)).map_err(|cause| Error::state("read", path, &cause))?;
    let lossy =
        |error: std::string::FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into();
    Ok(bytes.map(|bytes| String::from_utf8(bytes).unwrap_or_else(lossy)))
}

/// Replaces `path` so that a reader sees all of the old content or all of the new.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    with_parent(path, || replace(path, content.as_ref()))
        .map_err(|cause| Error::state("write", path, &cause))
}

/// Like [`write`], in a folder that must exist.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(bare)?;
    file.as_file_mut().write_all(content)?;
    file.persist(path)?;
    Ok(())
}

/// Makes an empty file whose existence is the message.
pub fn touch(path: &Path) -> Result<()> {
    open(path, private().write(true)).map(drop)
}

/// Opens `path`, making its folders if they are missing.
pub fn open(path: &Path, options: &OpenOptions) -> Result<File> {
    with_parent(path, || options.open(path)).map_err(|cause| Error::state("write", path, &cause))
}

/// Options that create a file for its owner alone.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.create(true).mode(0o600);
    options
}

/// The names in a folder, which may be missing.
pub fn names(dir: &Path) -> Result<Vec<String>> {
    let entries =
        if_present(fs::read_dir(dir)).map_err(|cause| Error::state("list", dir, &cause))?;
    let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.into_string().ok()).filter(|it| !it.starts_with('.')).collect())
}

/// A file name for `key`: a few safe letters of `label` for people, and a hash to be unique.
pub fn id(label: &str, key: &[u8]) -> String {
    let is_safe = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
    let label: String = label.to_ascii_lowercase().chars().filter(is_safe).take(16).collect();
    format!("{label}_{:016x}", hash(key))
}

pub fn is_id(text: &str) -> bool {
    text.contains('_') && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// A hash that stays the same in every release.
pub fn hash(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).iter().take(8).fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// An exclusive lock on a file, until dropped.
#[derive(Debug)]
pub struct Lock {
    file: File,
    /// Keeps the next waiter of this process back.
    place: Option<OwnedMutexGuard<()>>,
}

impl Lock {
    /// No holder keeps a lock for longer than it takes to start or clear a task.
    const PATIENCE: Duration = Duration::from_secs(15);

    pub async fn take(path: &Path) -> Result<Self> {
        let began = Instant::now();
        // Polling is unfair, so a busy server's own callers would starve each other.
        let place = queue_for(path).lock_owned().await;
        loop {
            if let Some(mut lock) = Self::try_take(path)? {
                lock.place = Some(place);
                return Ok(lock);
            }
            if began.elapsed() >= Self::PATIENCE {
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
        let file = open(path, private().write(true))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(cause)) => return Err(Error::state("lock", path, &cause)),
        }
        // The last holder may have removed the file, and a lock on that keeps nobody out.
        let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| it.ino());
        Ok((inode(file.metadata()) == inode(fs::metadata(path)))
            .then_some(Self { file, place: None }))
    }

    /// A descriptor that keeps the lock if this process is killed, though not once it is dropped.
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

fn with_parent<T>(path: &Path, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    // Pruning may remove an empty folder between our making it and using it.
    for _ in 0..3 {
        if let Some(done) = if_present(attempt())? {
            return Ok(done);
        }
        let parent = path.parent().unwrap_or(path);
        if_present(DirBuilder::new().recursive(true).mode(0o700).create(parent))?;
    }
    attempt()
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Drops the name of the temporary file from an error, where it would only confuse.
fn bare(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::StorageFull => io::Error::from_raw_os_error(libc::ENOSPC),
        kind => kind.into(),
    }
}
