//! What differs between systems about files: permissions, identity and free space.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

use rustix::fs::{Access, access, statvfs};
use tempfile::TempDir;

const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_DIR: u32 = 0o700;

/// Options that create a missing file, for its owner alone.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.create(true).mode(PRIVATE_FILE);
    options
}

/// Creates `dir` and its missing parents, for their owner alone.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_DIR).create(dir)
}

/// Creates a folder with a random name in `parent`, for its owner alone.
pub fn private_temp_dir(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    let permissions = Permissions::from_mode(PRIVATE_DIR);
    tempfile::Builder::new().prefix(prefix).permissions(permissions).tempdir_in(parent)
}

/// Whether `dir` is a real folder, not a link, that belongs to this user and admits no other.
pub fn is_private_dir(dir: &Path) -> bool {
    // A final slash would make the system follow a link.
    fs::symlink_metadata(dir.components().as_path()).is_ok_and(|metadata| {
        metadata.is_dir()
            && metadata.uid() == rustix::process::geteuid().as_raw()
            && metadata.mode() & 0o777 == PRIVATE_DIR
    })
}

/// Tells a file from another that has taken its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// Whether `path` still leads to the open `file`.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    match fs::metadata(path) {
        Ok(named) => Ok(FileId::of(&named) == FileId::of(&file.metadata()?)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// Whether the open `file` has been deleted.
pub fn is_deleted(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}

/// The bytes that this user can still write to the file system of `path`.
pub fn free_space(path: &Path) -> Option<u64> {
    statvfs(path).ok().map(|stats| stats.f_bavail.saturating_mul(stats.f_frsize))
}

/// Whether this user can create files in `dir`.
pub fn is_writable_dir(dir: &Path) -> bool {
    dir.is_dir() && access(dir, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

/// The number of files that this process may have open, if there is a limit.
pub fn open_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

/// Whether `error` says that this process, or the system, has too many files open.
pub fn is_too_many_open(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
