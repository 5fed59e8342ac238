//! Unix sockets in folders whose paths are too long for a socket address.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::{Path, PathBuf},
};

use tokio::net::UnixStream;

use super::platform::platform;

/// The room in a socket address on macOS, less the final NUL. Linux has a little more.
const LONGEST_PATH: usize = 103;

/// Listens on `dir/name`, for its owner only, in place of any socket that was left there.
pub fn bind_in(dir: &Path, name: &str) -> io::Result<UnixListener> {
    let path = dir.join(name);
    match fs::remove_file(&path) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let listener = UnixListener::bind(Shortcut::to(dir, name)?.dir.join(name))?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// Connects to `dir/name`. A full backlog is an error at once: `WouldBlock` on Linux.
pub async fn connect_in(dir: &Path, name: &str) -> io::Result<UnixStream> {
    let shortcut = Shortcut::to(dir, name)?;
    UnixStream::connect(shortcut.dir.join(name)).await
}

/// A short path to a folder, valid as long as this value lives.
pub(super) struct Shortcut {
    dir: PathBuf,
    _support: Box<dyn Send + Sync>,
}

impl Shortcut {
    /// `support` is whatever must be kept for `dir` to stay valid.
    pub fn new(dir: PathBuf, support: impl Send + Sync + 'static) -> Self {
        Self { dir, _support: Box::new(support) }
    }

    fn to(dir: &Path, name: &str) -> io::Result<Self> {
        if dir.join(name).as_os_str().len() <= LONGEST_PATH {
            return Ok(Self::new(dir.to_owned(), ()));
        }
        platform().shortcut(dir)
    }
}
