//! The platform without subreapers, pidfds or /proc: what macOS uses.

use std::{
    env,
    ffi::OsString,
    io,
    os::unix::fs::symlink,
    path::{self, Path, PathBuf},
};

use rustix::process::{Signal, kill_process};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{
    files,
    identity::{Process, Status, kernel_pid, unless_gone},
    native::{self, inspect},
    platform::{Connection, CpuTime, Listener, Platform, ShortPath, StreamTarget, TcpState},
};

pub(super) struct Portable;

fn is_alive(process: &Process) -> bool {
    native::status(process.pid).is_some_and(|it| !it.is_zombie && it.process() == *process)
}

impl Platform for Portable {
    fn has_subreaper(&self) -> bool {
        false
    }

    fn become_subreaper(&self) -> io::Result<()> {
        Ok(())
    }

    /// CoreFoundation, by which files are watched, is not.
    fn is_usable_after_fork(&self) -> bool {
        false
    }

    /// macOS deletes temporary files after three days.
    fn log_base(&self) -> PathBuf {
        env::home_dir().map_or_else(env::temp_dir, |home| home.join("Library/Caches"))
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
        inspect::pids()
    }

    fn children(&self, parent: &Status) -> Option<Vec<u32>> {
        inspect::children(parent)
    }

    fn arguments(&self, pid: u32) -> Vec<OsString> {
        inspect::arguments(pid)
    }

    fn environment(&self, pid: u32) -> Vec<OsString> {
        inspect::environment(pid)
    }

    fn file_offset(&self, pid: u32, descriptor: i32) -> Option<u64> {
        inspect::file_offset(pid, descriptor)
    }

    /// There is no handle on a process here, so its identity is checked just before the signal.
    fn signal(&self, process: &Process, signal: Signal) -> io::Result<()> {
        match kernel_pid(process.pid) {
            Some(pid) if is_alive(process) => unless_gone(kill_process(pid, signal)),
            _ => Ok(()),
        }
    }

    fn catches(&self, process: &Process, signal: i32) -> bool {
        inspect::catches(process.pid, signal) && is_alive(process)
    }

    fn stream(&self, pid: u32, number: u8) -> StreamTarget {
        inspect::stream(pid, number)
    }

    fn cpu_times(&self, processes: &[Process]) -> Vec<CpuTime> {
        processes
            .iter()
            .filter(|it| is_alive(it))
            .filter_map(|it| inspect::cpu_time(it.pid))
            .collect()
    }

    fn any_runnable(&self, processes: &[Process]) -> bool {
        processes.iter().any(|it| inspect::has_running_thread(it.pid) && is_alive(it))
    }

    fn listeners_of(&self, pids: &[u32]) -> Vec<Listener> {
        let sockets = inspect::tcp_sockets(pids, TcpState::Listening).into_iter();
        sockets.map(|(pid, address)| Listener { address, id: 0, pid: Some(pid) }).collect()
    }

    fn listeners_on(&self, port: u16) -> Vec<Listener> {
        let mut listeners = self.listeners_of(&self.pids());
        listeners.retain(|listener| listener.address.port() == port);
        listeners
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
        inspect::tcp_sockets(&self.pids(), TcpState::Established)
            .into_iter()
            .filter(|(_, address)| ports.contains(&address.port()))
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

/// Uses a fresh `System` each time, as a kept one holds a descriptor for every process.
fn query_pids<T>(
    pids: &[u32],
    facts: ProcessRefreshKind,
    answer: impl Fn(&sysinfo::Process) -> T,
) -> Vec<T> {
    let pids: Vec<Pid> = pids.iter().copied().map(Pid::from_u32).collect();
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessesToUpdate::Some(&pids);
    let _ = system.refresh_processes_specifics(wanted, true, facts.without_tasks());
    system.processes().values().map(answer).collect()
}
