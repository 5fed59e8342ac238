//! Sockets between the processes of one user, also in folders with very long paths.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::Path,
    pin::pin,
};

use futures_util::FutureExt;
pub use tokio::net::{UnixListener as SocketListener, UnixStream as Socket};

use super::{files::Handle, native::platform, platform::ShortPath};

/// The room in a socket address on macOS, less the final NUL. Linux has a little more.
const LONGEST_PATH: usize = 103;

/// Listens on `dir/name`, for its owner only, in place of any socket that was left there.
pub fn bind_in(dir: &Path, name: &str) -> io::Result<SocketListener> {
    let path = dir.join(name);
    match fs::remove_file(&path) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let listener = SocketListener::bind(shorten(dir, name)?.dir.join(name))?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// Connects to `dir/name`. A full backlog is an error at once: `WouldBlock` on Linux.
pub async fn connect_in(dir: &Path, name: &str) -> io::Result<Socket> {
    let short = shorten(dir, name)?;
    let mut connecting = pin!(Socket::connect(short.dir.join(name)));
    // The first poll makes the system call. A short path may hold a descriptor, which a burst of
    // callers must not keep while they wait.
    let connected = connecting.as_mut().now_or_never();
    drop(short);
    match connected {
        Some(connected) => connected,
        None => connecting.await,
    }
}

/// Two connected sockets. The second blocks, and is meant for a child or a signal handler.
pub fn socket_pair() -> io::Result<(Socket, Handle)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((Socket::from_std(ours)?, theirs.into()))
}

/// Whether `error` is how a sandbox refuses a socket, as opposed to a folder's permissions.
pub fn is_denied_by_sandbox(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EPERM)
}

fn shorten(dir: &Path, name: &str) -> io::Result<ShortPath> {
    if dir.join(name).as_os_str().len() <= LONGEST_PATH {
        return Ok(ShortPath::new(dir.to_owned(), ()));
    }
    platform().short_path(dir)
}
