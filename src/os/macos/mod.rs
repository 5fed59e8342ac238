//! The few things that macOS does its own way. The rest is [`Portable`].

pub(super) mod inspect;

use std::{
    ffi::CStr,
    io,
    os::fd::{BorrowedFd, OwnedFd},
    time::{Duration, SystemTime},
};

use rustix::{
    io::{Errno, FdFlags, fcntl_setfd},
    net::{AddressFamily, SocketType},
    process::Signal,
};

use super::{
    identity::{Status, session_of},
    macos_records::ProcessRecord,
    platform::Platform,
    portable::Portable,
    raw::macos as raw,
};

pub(super) const PLATFORM: &dyn Platform = &Portable;

pub(super) const OWN_DESCRIPTORS: &str = "/dev/fd";

pub(super) fn status(pid: u32) -> Option<Status> {
    let record = record(pid.try_into().ok().filter(|&pid| pid > 0)?)?;
    Some(Status {
        pid,
        // There are no pid namespaces, and start times are dates, which no later boot repeats.
        scope: ("", 0),
        name: record.name,
        parent: record.parent,
        session: session_of(pid).unwrap_or(0),
        started: record.started,
        is_zombie: record.state == libc::SZOMB,
    })
}

/// The quicker call is refused for another user's process, such as one under sudo.
fn record(pid: i32) -> Option<ProcessRecord> {
    let Some(info) = raw::bsd_info(pid) else {
        return ProcessRecord::decode(&inspect::process_record(pid));
    };
    let name: Vec<u8> = info.pbi_comm.iter().map(|&c| c as u8).take_while(|&c| c != 0).collect();
    Some(ProcessRecord {
        name: String::from_utf8_lossy(&name).into_owned(),
        parent: info.pbi_ppid,
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        state: info.pbi_status,
    })
}

pub(super) fn is_traced(pid: u32) -> bool {
    const PROC_FLAG_TRACED: u32 = 2;
    raw::bsd_info(pid.cast_signed()).is_some_and(|info| info.pbi_flags & PROC_FLAG_TRACED != 0)
}

/// The footprint, which charges a shared page to one process only.
pub(super) fn share_of_memory(pid: u32) -> u64 {
    raw::usage(pid.cast_signed()).map_or(0, |usage| usage.ri_phys_footprint)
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
