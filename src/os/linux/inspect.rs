//! A stand-in for `macos/inspect.rs`, by which `TASKWARD_PORTABLE=1` tests the portable platform.
//!
//! It withholds what macOS withholds, and finds sockets as macOS must, through each process's files.

use std::{ffi::OsString, fs, net::SocketAddr, os::unix::fs::MetadataExt};

use rustix::process::geteuid;

use super::{
    procfs::{self, Stat},
    sockets_of,
    tcp::States,
};
use crate::os::{
    identity::Status,
    platform::{CpuTime, StreamTarget, TcpState},
};

/// macOS calls its own programs in these folders restricted, and hides their environment.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

pub(in crate::os) fn pids() -> Vec<u32> {
    procfs::pids()
}

pub(in crate::os) fn children(parent: &Status) -> Option<Vec<u32>> {
    procfs::children(parent)
}

pub(in crate::os) fn arguments(pid: u32) -> Vec<OsString> {
    if may_inspect(pid) { procfs::strings(pid, "cmdline") } else { Vec::new() }
}

pub(in crate::os) fn environment(pid: u32) -> Vec<OsString> {
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let is_restricted = SYSTEM_FOLDERS.iter().any(|folder| program.starts_with(folder));
    if may_inspect(pid) && !is_restricted { procfs::strings(pid, "environ") } else { Vec::new() }
}

pub(in crate::os) fn catches(pid: u32, signal: i32) -> bool {
    Stat::of(pid).is_some_and(|stat| stat.catches(signal))
}

pub(in crate::os) fn stream(pid: u32, number: u8) -> StreamTarget {
    procfs::stream(pid, number)
}

pub(in crate::os) fn cpu_time(pid: u32) -> Option<CpuTime> {
    Stat::of(pid).filter(|_| may_inspect(pid)).map(|stat| stat.cpu_time())
}

/// macOS counts the threads that want a processor. One that waits for a disk is not among them.
pub(in crate::os) fn has_running_thread(pid: u32) -> bool {
    may_inspect(pid) && Stat::of(pid).is_some_and(|stat| stat.has_thread_in(&['R']))
}

pub(in crate::os) fn tcp_sockets(pids: &[u32], state: TcpState) -> Vec<(u32, SocketAddr)> {
    let states = match state {
        TcpState::Listening => States::LISTENING,
        TcpState::Established => States::ESTABLISHED,
    };
    // Linux too refuses to list the files of another user's process.
    sockets_of(pids, states).into_iter().map(|(pid, socket)| (pid, socket.local)).collect()
}

pub(in crate::os) fn file_offset(pid: u32, descriptor: i32) -> Option<u64> {
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
    info.lines().find_map(|line| line.strip_prefix("pos:"))?.trim().parse().ok()
}

fn may_inspect(pid: u32) -> bool {
    let user = geteuid();
    user.is_root() || fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == user.as_raw())
}
