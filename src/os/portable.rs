//! The platform without subreapers, pidfds or /proc: what macOS uses.

use std::{
    env,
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
    files,
    identity::{Process, Status, kernel_pid, unless_gone},
    platform::{Connection, CpuTime, Listener, Platform, ShortPath, StreamTarget},
};

pub(super) struct Portable {
    /// The system's own way to read a process, since `sysinfo` has start times only in seconds.
    pub status: fn(u32) -> Option<Status>,
}

impl Portable {
    fn is_alive(&self, process: &Process) -> bool {
        (self.status)(process.pid).is_some_and(|it| !it.is_zombie && it.process() == *process)
    }

    fn living(&self, processes: &[Process]) -> Vec<u32> {
        processes.iter().filter(|it| self.is_alive(it)).map(|it| it.pid).collect()
    }
}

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

    fn short_path(&self, dir: &Path) -> io::Result<ShortPath> {
        // Not TMPDIR, which may be long itself.
        let private = files::private_temp_dir("/tmp".as_ref(), "taskward-link-")?;
        let link = private.path().join("dir");
        symlink(path::absolute(dir)?, &link)?;
        Ok(ShortPath::new(link, private))
    }

    fn pids(&self) -> Vec<u32> {
        query(ProcessesToUpdate::All, ProcessRefreshKind::nothing(), |it| it.pid().as_u32())
    }

    fn children(&self, _: &Status) -> Option<Vec<u32>> {
        None
    }

    fn arguments(&self, pid: u32) -> Vec<OsString> {
        let facts = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        query_pids(&[pid], facts, |process| process.cmd().to_vec()).concat()
    }

    fn environment(&self, pid: u32) -> Vec<OsString> {
        let facts = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        query_pids(&[pid], facts, |process| process.environ().to_vec()).concat()
    }

    /// There is no handle on a process here, so its identity is checked just before the signal.
    fn signal(&self, process: &Process, signal: Signal) -> io::Result<()> {
        match kernel_pid(process.pid) {
            Some(pid) if self.is_alive(process) => unless_gone(kill_process(pid, signal)),
            _ => Ok(()),
        }
    }

    fn catches(&self, _: &Process, _: i32) -> bool {
        false
    }

    fn stream(&self, _: u32, _: u8) -> StreamTarget {
        StreamTarget::Other
    }

    fn cpu_times(&self, processes: &[Process]) -> Vec<CpuTime> {
        query_pids(&self.living(processes), ProcessRefreshKind::nothing().with_cpu(), |process| {
            CpuTime {
                pid: process.pid().as_u32(),
                own: Duration::from_millis(process.accumulated_cpu_time()),
                reaped: Duration::ZERO,
            }
        })
    }

    fn any_runnable(&self, processes: &[Process]) -> bool {
        query_pids(&self.living(processes), ProcessRefreshKind::nothing(), sysinfo::Process::status)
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

    /// Sockets are found through their processes, and another user's cannot be read.
    fn sees_every_listener(&self) -> bool {
        false
    }

    fn waiting_clients(&self, _port: u16) -> Option<u32> {
        None
    }

    /// Sees only sockets that some process has open, and not their peers.
    fn connections_to(&self, ports: &[u16]) -> Vec<Connection> {
        tcp_sockets(SocketState::Established)
            .filter(|socket| ports.contains(&socket.socket.port()))
            .map(|_| Connection { peer_port: 0, open: true })
            .collect()
    }

    /// On BSD closed connections never hinder a server that asks to reuse the address.
    fn has_only_closed_sockets(&self, _port: u16) -> bool {
        false
    }
}

/// Where this program is installed, for people and for settings files.
pub fn installed_program() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    match path.to_str().and_then(|path| path.strip_suffix(" (deleted)")) {
        Some(replaced) if !path.exists() => Ok(replaced.into()),
        _ => Ok(path),
    }
}

/// The sum of the resident sets of `pids`, in bytes.
pub(super) fn memory(pids: &[u32]) -> u64 {
    let facts = ProcessRefreshKind::nothing().with_memory();
    query_pids(pids, facts, sysinfo::Process::memory).into_iter().sum()
}

pub(super) fn executable(pid: u32) -> Option<PathBuf> {
    let facts = ProcessRefreshKind::nothing().with_exe(UpdateKind::Always);
    query_pids(&[pid], facts, |process| process.exe().map(Path::to_owned)).pop()?
}

pub(super) fn directory(pid: u32) -> Option<PathBuf> {
    let facts = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    query_pids(&[pid], facts, |process| process.cwd().map(Path::to_owned)).pop()?
}

fn query_pids<T>(
    pids: &[u32],
    facts: ProcessRefreshKind,
    answer: impl Fn(&sysinfo::Process) -> T,
) -> Vec<T> {
    let pids: Vec<Pid> = pids.iter().copied().map(Pid::from_u32).collect();
    query(ProcessesToUpdate::Some(&pids), facts, answer)
}

/// Uses a fresh `System` each time, as a kept one holds a descriptor for every process.
fn query<T>(
    processes_to_read: ProcessesToUpdate,
    facts: ProcessRefreshKind,
    answer: impl Fn(&sysinfo::Process) -> T,
) -> Vec<T> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let _ = system.refresh_processes_specifics(processes_to_read, true, facts.without_tasks());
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
