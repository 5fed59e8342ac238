//! The platform without subreapers, pidfds or /proc: what macOS uses.

use std::{
    ffi::OsString,
    io,
    os::unix::fs::symlink,
    path::{self, Path, PathBuf},
    time::Duration,
};

use listeners::{Protocol, SocketState};
use rustix::process::{Signal, kill_process};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{
    Connection, Listener, Process, files, installed_program,
    platform::{CpuTime, Platform},
    process::{Status, kernel_pid, unless_gone},
    socket::Shortcut,
};

pub(super) struct Portable;

impl Platform for Portable {
    fn has_subreaper(&self) -> bool {
        false
    }

    fn become_subreaper(&self) -> io::Result<()> {
        Ok(())
    }

    fn own_program(&self) -> io::Result<PathBuf> {
        installed_program()
    }

    fn shortcut(&self, dir: &Path) -> io::Result<Shortcut> {
        // Not TMPDIR, which may be long itself.
        let private = files::private_temp_dir("/tmp".as_ref(), "taskward-link-")?;
        let link = private.path().join("dir");
        symlink(path::absolute(dir)?, &link)?;
        Ok(Shortcut::new(link, private))
    }

    fn pids(&self) -> Vec<u32> {
        ask(ProcessesToUpdate::All, ProcessRefreshKind::nothing(), |it| it.pid().as_u32())
    }

    fn children(&self, _: &Status) -> Option<Vec<u32>> {
        None
    }

    fn arguments(&self, pid: u32) -> Vec<OsString> {
        let facts = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        ask_about(&[pid], facts, |process| process.cmd().to_vec()).concat()
    }

    fn environment(&self, pid: u32) -> Vec<OsString> {
        let facts = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        ask_about(&[pid], facts, |process| process.environ().to_vec()).concat()
    }

    /// Without a handle on the process, the best is to verify it at the last moment.
    fn signal(&self, process: &Process, signal: Signal) -> io::Result<()> {
        match kernel_pid(process.pid) {
            Some(pid) if process.is_alive() => unless_gone(kill_process(pid, signal)),
            _ => Ok(()),
        }
    }

    fn cpu_times(&self, processes: &[Process]) -> Vec<CpuTime> {
        ask_about(&living(processes), ProcessRefreshKind::nothing().with_cpu(), |process| CpuTime {
            pid: process.pid().as_u32(),
            own: Duration::from_millis(process.accumulated_cpu_time()),
            reaped: Duration::ZERO,
        })
    }

    fn any_runnable(&self, processes: &[Process]) -> bool {
        ask_about(&living(processes), ProcessRefreshKind::nothing(), sysinfo::Process::status)
            .iter()
            .any(|it| matches!(it, ProcessStatus::Run | ProcessStatus::UninterruptibleDiskSleep))
    }

    fn listeners_of(&self, pids: &[u32]) -> Vec<Listener> {
        let all = all_listeners();
        let of = |&pid| all.iter().filter(move |listener| listener.pid == Some(pid));
        pids.iter().flat_map(of).cloned().collect()
    }

    fn listeners_on(&self, port: u16) -> Vec<Listener> {
        all_listeners().into_iter().filter(|listener| listener.address.port() == port).collect()
    }

    /// Sees only sockets that some process has open, and not their peers.
    fn connections_to(&self, ports: &[u16]) -> Vec<Connection> {
        tcp_sockets(SocketState::Established)
            .filter(|socket| ports.contains(&socket.socket.port()))
            .map(|_| Connection { peer_port: 0, open: true })
            .collect()
    }

    /// On BSD such remains never hinder a server that asks to reuse the address.
    fn only_lingers(&self, _port: u16) -> bool {
        false
    }
}

/// The sum of the resident sets of `pids`, in bytes.
pub(super) fn memory(pids: &[u32]) -> u64 {
    let facts = ProcessRefreshKind::nothing().with_memory();
    ask_about(pids, facts, sysinfo::Process::memory).into_iter().sum()
}

pub(super) fn executable(pid: u32) -> Option<PathBuf> {
    let facts = ProcessRefreshKind::nothing().with_exe(UpdateKind::Always);
    ask_about(&[pid], facts, |process| process.exe().map(Path::to_owned)).pop()?
}

fn living(processes: &[Process]) -> Vec<u32> {
    processes.iter().filter(|process| process.is_alive()).map(|process| process.pid).collect()
}

fn ask_about<T>(
    pids: &[u32],
    facts: ProcessRefreshKind,
    answer: impl Fn(&sysinfo::Process) -> T,
) -> Vec<T> {
    let pids: Vec<Pid> = pids.iter().copied().map(Pid::from_u32).collect();
    ask(ProcessesToUpdate::Some(&pids), facts, answer)
}

/// Uses a fresh `System` each time, as a kept one holds a descriptor for every process.
fn ask<T>(
    whom: ProcessesToUpdate,
    facts: ProcessRefreshKind,
    answer: impl Fn(&sysinfo::Process) -> T,
) -> Vec<T> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let _ = system.refresh_processes_specifics(whom, true, facts.without_tasks());
    system.processes().values().map(answer).collect()
}

fn all_listeners() -> Vec<Listener> {
    tcp_sockets(SocketState::Listen)
        .map(|found| Listener { address: found.socket, id: 0, pid: Some(found.process.pid) })
        .collect()
}

fn tcp_sockets(state: SocketState) -> impl Iterator<Item = listeners::Listener> {
    let all = listeners::get_all().unwrap_or_default();
    all.into_iter().filter(move |socket| socket.protocol == Protocol::TCP && socket.state == state)
}
