//! What macOS tells of processes. Of another user's it tells only that they exist, and their status.

use std::{ffi::OsString, fs, net::SocketAddr, os::unix::fs::MetadataExt};

use crate::os::{
    identity::Status,
    macos_records::{self as records, CommandLine},
    platform::{CpuTime, StreamTarget, TcpState},
    raw::macos as raw,
};

// From <sys/proc_info.h>.
const PROC_ALL_PIDS: u32 = 1;
const PROC_PPID_ONLY: u32 = 6;
const PROC_PIDFDVNODEINFO: i32 = 1;
const PROC_PIDFDSOCKETINFO: i32 = 3;
const PROC_PIDFDPIPEINFO: i32 = 6;

pub(in crate::os) fn pids() -> Vec<u32> {
    records::pids(&raw::list_pids(PROC_ALL_PIDS, 0))
}

pub(in crate::os) fn children(parent: &Status) -> Option<Vec<u32>> {
    Some(records::pids(&raw::list_pids(PROC_PPID_ONLY, parent.pid)))
}

pub(in crate::os) fn arguments(pid: u32) -> Vec<OsString> {
    command_line(pid).arguments
}

/// Empty for the system's own programs, such as `/bin/sh`.
pub(in crate::os) fn environment(pid: u32) -> Vec<OsString> {
    command_line(pid).environment
}

fn command_line(pid: u32) -> CommandLine {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.cast_signed()];
    CommandLine::decode(&raw::sysctl(&mut name))
}

/// A `kinfo_proc`, which the kernel gives for every user's process, after going through them all.
pub(super) fn process_record(pid: i32) -> Vec<u8> {
    raw::sysctl(&mut [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid])
}

pub(in crate::os) fn catches(pid: u32, signal: i32) -> bool {
    let caught = records::caught_signals(&process_record(pid.cast_signed())).unwrap_or(0);
    (1..32).contains(&signal) && caught & (1 << (signal - 1)) != 0
}

pub(in crate::os) fn stream(pid: u32, number: u8) -> StreamTarget {
    let (pid, descriptor) = (pid.cast_signed(), number.into());
    let pipe = raw::descriptor_info(pid, descriptor, PROC_PIDFDPIPEINFO);
    if let Some(id) = pipe.and_then(|it| records::pipe_id(&it)) {
        return StreamTarget::Pipe(id);
    }
    let file = raw::descriptor_info(pid, descriptor, PROC_PIDFDVNODEINFO);
    match (file.and_then(|it| records::device(&it)), fs::metadata("/dev/null")) {
        (Some(device), Ok(null)) if u64::from(device) == null.rdev() => StreamTarget::Null,
        _ => StreamTarget::Other,
    }
}

pub(in crate::os) fn cpu_time(pid: u32) -> Option<CpuTime> {
    let usage = raw::usage(pid.cast_signed())?;
    Some(CpuTime {
        pid,
        own: raw::duration_of(usage.ri_user_time + usage.ri_system_time),
        reaped: raw::duration_of(usage.ri_child_user_time + usage.ri_child_system_time),
    })
}

/// A process's own state says "running" even while all of its threads sleep.
pub(in crate::os) fn has_running_thread(pid: u32) -> bool {
    raw::task_info(pid.cast_signed()).is_some_and(|task| task.pti_numrunning > 0)
}

/// The local addresses of the sockets that `pids` have open, each with its process.
pub(in crate::os) fn tcp_sockets(pids: &[u32], state: TcpState) -> Vec<(u32, SocketAddr)> {
    let mut found = Vec::new();
    for &pid in pids {
        for socket in records::socket_descriptors(&raw::list_descriptors(pid.cast_signed())) {
            let record = raw::descriptor_info(pid.cast_signed(), socket, PROC_PIDFDSOCKETINFO);
            found
                .extend(record.and_then(|it| records::tcp_address(&it, state)).map(|it| (pid, it)));
        }
    }
    found
}

pub(in crate::os) fn file_offset(pid: u32, descriptor: i32) -> Option<u64> {
    records::file_offset(&raw::descriptor_info(pid.cast_signed(), descriptor, PROC_PIDFDVNODEINFO)?)
}
