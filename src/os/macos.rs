//! The few things that macOS does its own way. The rest is [`Portable`].

use std::{
    ffi::CStr,
    io,
    os::fd::{BorrowedFd, OwnedFd},
    time::{Duration, SystemTime},
};

use rustix::{
    io::{Errno, FdFlags, fcntl_setfd},
    net::{AddressFamily, SocketType},
    process::{Signal, getsid},
};

use super::{
    identity::{Status, kernel_pid},
    platform::Platform,
    portable::Portable,
    raw,
};

pub(super) const PLATFORM: &dyn Platform = &Portable { status };

pub(super) const OWN_DESCRIPTORS: &str = "/dev/fd";

pub(super) fn status(pid: u32) -> Option<Status> {
    let kernel_pid = kernel_pid(pid)?;
    let info = raw::bsd_info(kernel_pid.as_raw_pid())?;
    let name: Vec<u8> = info.pbi_comm.iter().map(|&c| c as u8).take_while(|&c| c != 0).collect();
    Some(Status {
        pid,
        // There are no pid namespaces, and start times are dates, which no later boot repeats.
        scope: ("", 0),
        name: String::from_utf8_lossy(&name).into_owned(),
        parent: info.pbi_ppid,
        session: getsid(Some(kernel_pid)).map_or(0, |leader| leader.as_raw_pid().unsigned_abs()),
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        is_zombie: info.pbi_status == libc::SZOMB,
    })
}

pub(super) fn is_traced(pid: u32) -> bool {
    const PROC_FLAG_TRACED: u32 = 2;
    let info = kernel_pid(pid).and_then(|pid| raw::bsd_info(pid.as_raw_pid()));
    info.is_some_and(|info| info.pbi_flags & PROC_FLAG_TRACED != 0)
}

/// The footprint, which charges a shared page to one process only.
pub(super) fn share_of_memory(pid: u32) -> u64 {
    kernel_pid(pid).and_then(|pid| raw::footprint(pid.as_raw_pid())).unwrap_or(0)
}

pub(super) use share_of_memory as most_memory;

/// The time that has passed since a process's `started`.
pub(super) fn time_since(started: u64) -> Duration {
    (SystemTime::UNIX_EPOCH + Duration::from_micros(started)).elapsed().unwrap_or_default()
}

/// A socket that is closed on exec.
pub(super) fn socket(family: AddressFamily, kind: SocketType) -> Result<OwnedFd, Errno> {
    let socket = rustix::net::socket(family, kind, None)?;
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    Ok(socket)
}

pub(super) fn realtime_signal(_number: i32) -> Option<Signal> {
    None
}

/// A process keeps the name of its program file.
pub(super) fn set_name(_name: &CStr) {}

pub(super) fn timer(_length: Duration) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Pipes grow by themselves.
pub(super) fn enlarge_pipe(_pipe: BorrowedFd) {}
