//! Small private files: read whole, and replaced in one step.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Write},
    path::Path,
    time::Duration,
};

use sha2::{Digest, Sha256};

pub use crate::os::files::private;
use crate::{
    error::{Error, Result},
    os,
};

/// `None` if there is no such file. Invalid UTF-8 is replaced, for the parser to refuse.
pub fn read(path: &Path) -> Result<Option<String>> {
    let bytes = if_present(fs::read(path)).map_err(|cause| Error::state("read", path, &cause))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Replaces `path` so that a reader sees all of the old content or all of the new.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    with_parent(path, || replace(path, content.as_ref()))
        .map_err(|cause| Error::state("write", path, &cause))
}

/// Like [`write`], in a folder that must exist.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_if(path, content, || true)
}

/// Like [`replace`], unless `is_allowed` denies it. That is asked once the new content is in the
/// folder, so a folder that is deleted and made again after the answer gets nothing.
pub fn replace_if(path: &Path, content: &[u8], is_allowed: impl Fn() -> bool) -> io::Result<()> {
    // Unlike `tempfile_in`, this keeps the temporary name out of the error.
    let create = |path: &Path| private().write(true).create_new(true).open(path);
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(path), create)?;
    file.as_file_mut().write_all(content)?;
    if !is_allowed() {
        return Err(ErrorKind::NotFound.into());
    }
    file.persist(path)?;
    Ok(())
}

/// Makes an empty file, to serve as a flag.
pub fn touch(path: &Path) -> Result<()> {
    open(path, private().write(true)).map(drop)
}

/// Opens `path`, making its folders if they are missing.
pub fn open(path: &Path, options: &OpenOptions) -> Result<File> {
    with_parent(path, || options.open(path)).map_err(|cause| Error::state("write", path, &cause))
}

/// The names in a folder, which may be missing.
pub fn names(dir: &Path) -> Result<Vec<String>> {
    let entries =
        if_present(fs::read_dir(dir)).map_err(|cause| Error::state("list", dir, &cause))?;
    let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.into_string().ok()).filter(|it| !it.starts_with('.')).collect())
}

/// `None` for a missing file, and for one from the future, after the clock was set back.
pub fn age(path: &Path) -> Option<Duration> {
    fs::metadata(path).ok()?.modified().ok()?.elapsed().ok()
}

/// Removes a file or a folder, if it can.
pub fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// Removes all in `folder` that was not changed for `life`.
pub fn remove_older(folder: &Path, life: Duration) {
    let paths = names(folder).unwrap_or_default().into_iter().map(|name| folder.join(name));
    paths.filter(|path| age(path) > Some(life)).for_each(|path| remove(&path));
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

fn with_parent<T>(path: &Path, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    // Pruning may remove an empty folder between our making it and using it.
    for _ in 0..3 {
        if let Some(done) = if_present(attempt())? {
            return Ok(done);
        }
        let parent = path.parent().unwrap_or(path);
        if_present(os::files::create_private_dir(parent))?;
    }
    attempt()
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
