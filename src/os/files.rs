//! What differs between systems about files: permissions, identity and free space.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{
        DirBuilderExt, FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown,
    },
    path::Path,
    time::Duration,
};

use rustix::{
    fd::AsFd,
    fs::{Access, AtFlags, CWD, Mode, access, statat, statvfs},
};
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_DIR: u32 = 0o700;

/// An open file, pipe or socket of any kind. Each of those converts to and from it.
pub type Handle = std::os::fd::OwnedFd;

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

/// Differs once a file has been replaced or written to.
#[derive(PartialEq, Eq)]
pub struct FileVersion {
    inode: u64,
    /// Since 1970. A rename and a change of permissions move it too.
    pub changed_at: Duration,
    /// Two writes may fall into one tick of the clock.
    len: u64,
    pub is_read_only: bool,
}

impl FileVersion {
    /// `None` if there is no file.
    pub fn at(path: &Path) -> Option<Self> {
        Self::below(CWD, path)
    }

    pub(super) fn below(folder: impl AsFd, path: &Path) -> Option<Self> {
        let file = statat(folder, path, AtFlags::empty()).ok()?;
        // The types of these fields differ between systems.
        Some(Self {
            inode: file.st_ino as _,
            changed_at: Duration::new(file.st_ctime as _, file.st_ctime_nsec as _),
            len: file.st_size as _,
            is_read_only: !Mode::from_raw_mode(file.st_mode).contains(Mode::WUSR),
        })
    }
}

/// Tells a file from another that has taken its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }

    /// Whether `path` leads to nothing, or to another file. False where that cannot be told.
    ///
    /// The system may give a deleted file's number to the next, unless someone holds it open.
    pub fn is_gone_from(self, path: &Path) -> bool {
        match fs::metadata(path) {
            Ok(metadata) => Self::of(&metadata) != self,
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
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

/// Creates a temporary file in `dir`, for its owner alone unless `is_shared`, which leaves the
/// choice to the umask.
pub fn temp_file(dir: &Path, is_shared: bool) -> io::Result<NamedTempFile> {
    let permissions = Permissions::from_mode(if is_shared { 0o666 } else { PRIVATE_FILE });
    tempfile::Builder::new().permissions(permissions).tempfile_in(dir)
}

/// Gives `file` the mode of `model`, and its owner too where that is allowed.
pub fn copy_permissions(model: &Metadata, file: &File) -> io::Result<()> {
    // Only root can change the owner, and that is needed only under sudo, so a failure is fine.
    let _ = fchown(file, Some(model.uid()), Some(model.gid()));
    file.set_permissions(model.permissions())
}

/// Opens `path` for reading. Unlike `File::open`, this does not wait for the writer of a FIFO.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Whether `path` leads to a named pipe. Does not open it.
pub fn is_pipe(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.file_type().is_fifo())
}

/// Fills `buffer` from `offset` in `file`, without moving the file's position.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// When a file's content or metadata last changed (its ctime), in milliseconds since 1970.
pub fn change_millis(metadata: &Metadata) -> u64 {
    let millis = metadata.ctime().saturating_mul(1000) + metadata.ctime_nsec() / 1_000_000;
    millis.try_into().unwrap_or(0)
}

/// Whether `path` is a file that this user can run.
pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Whether `dir` is one in which every user keeps files, such as `/tmp`.
pub fn is_shared_dir(dir: &Path) -> bool {
    const STICKY: u32 = 0o1000;
    fs::metadata(dir).is_ok_and(|it| it.mode() & STICKY != 0)
}

pub fn make_read_only(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o400))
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
