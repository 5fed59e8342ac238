//! Linux: subreapers, pidfds, /proc and socket diagnostics.
//!
//! The calls that a keeper makes often cost time in proportion to its own process tree, not to
//! the number of processes on the machine.

pub(super) mod inspect;
mod procfs;
mod tcp;

use std::{
    collections::HashMap,
    env,
    ffi::{CStr, OsString},
    io,
    os::fd::{AsRawFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
    time::Duration,
};

pub(super) use procfs::{
    OWN_DESCRIPTORS, is_traced, most_memory, share_of_memory, status, time_since,
};
use rustix::{
    fs::{Mode, OFlags, open},
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType, socket_with},
    process::{PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal, set_child_subreaper},
    time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
        timerfd_settime,
    },
};
use tcp::States;

use super::{
    identity::{Process, Status, kernel_pid, unless_gone},
    platform::{Connection, CpuTime, Listener, Platform, ShortPath, StreamTarget},
    portable::Portable,
    raw,
};

pub(super) const PLATFORM: &dyn Platform = &Linux;

struct Linux;

impl Platform for Linux {
    fn has_subreaper(&self) -> bool {
        true
    }

    fn become_subreaper(&self) -> io::Result<()> {
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    fn is_usable_after_fork(&self) -> bool {
        true
    }

    fn log_base(&self) -> PathBuf {
        env::temp_dir()
    }

    fn own_program(&self) -> io::Result<PathBuf> {
        Ok("/proc/self/exe".into())
    }

    fn short_path(&self, dir: &Path) -> io::Result<ShortPath> {
        let dir = open(dir, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(ShortPath::new(format!("{OWN_DESCRIPTORS}/{}", dir.as_raw_fd()).into(), dir))
    }

    fn pids(&self) -> Vec<u32> {
        procfs::pids()
    }

    fn children(&self, parent: &Status) -> Option<Vec<u32>> {
        procfs::children(parent)
    }

    fn arguments(&self, pid: u32) -> Vec<OsString> {
        procfs::strings(pid, "cmdline")
    }

    fn environment(&self, pid: u32) -> Vec<OsString> {
        procfs::strings(pid, "environ")
    }

    fn file_offset(&self, _: u32, _: i32) -> Option<u64> {
        None
    }

    fn signal(&self, process: &Process, signal: Signal) -> io::Result<()> {
        let Some(pid) = kernel_pid(process.pid) else { return Ok(()) };
        // The identity is checked after the handle is opened, so it refers to no other process.
        match pidfd_open(pid, PidfdFlags::empty()) {
            Ok(handle) if procfs::is_alive(process) => {
                unless_gone(pidfd_send_signal(handle, signal))
            }
            Ok(_) | Err(Errno::SRCH) => Ok(()),
            Err(error @ (Errno::MFILE | Errno::NFILE)) => Err(error.into()),
            // An old kernel or a sandbox has no pidfds.
            Err(_) => Portable.signal(process, signal),
        }
    }

    fn catches(&self, process: &Process, signal: i32) -> bool {
        procfs::stat_of(process).is_some_and(|stat| stat.catches(signal))
    }

    fn stream(&self, pid: u32, number: u8) -> StreamTarget {
        procfs::stream(pid, number)
    }

    fn cpu_times(&self, processes: &[Process]) -> Vec<CpuTime> {
        processes.iter().filter_map(procfs::stat_of).map(|stat| stat.cpu_time()).collect()
    }

    fn any_runnable(&self, processes: &[Process]) -> bool {
        processes.iter().filter_map(procfs::stat_of).any(|stat| stat.has_thread_in(&['R', 'D']))
    }

    fn listeners_of(&self, pids: &[u32]) -> Vec<Listener> {
        let listener = |(pid, socket): (u32, tcp::Socket)| Listener {
            address: socket.local,
            id: socket.inode,
            pid: Some(pid),
        };
        sockets_of(pids, States::LISTENING).into_iter().map(listener).collect()
    }

    fn listeners_on(&self, port: u16) -> Vec<Listener> {
        tcp::sockets(States::LISTENING)
            .into_iter()
            .filter(|socket| socket.local.port() == port)
            .map(|socket| Listener { address: socket.local, id: socket.inode, pid: None })
            .collect()
    }

    /// The table is always empty under WSL 1 and in some sandboxes.
    fn sees_every_listener(&self) -> bool {
        !tcp::sockets(States::LISTENING).is_empty()
    }

    fn waiting_clients(&self, port: u16) -> Option<u32> {
        let listeners = tcp::sockets(States::LISTENING).into_iter();
        listeners.filter(|it| it.local.port() == port).map(|it| it.receive_queue).max()
    }

    fn connections_to(&self, ports: &[u16]) -> Vec<Connection> {
        let connection = |socket: tcp::Socket| {
            if ports.contains(&socket.local.port()) {
                return Some(Connection { peer_port: socket.peer.port(), open: socket.is_open() });
            }
            // The side that closes first keeps the record, and that may be a local client.
            let is_ours = socket.has_local_peer() && ports.contains(&socket.peer.port());
            (is_ours && socket.is_time_wait())
                .then_some(Connection { peer_port: socket.local.port(), open: false })
        };
        let mut found: Vec<_> =
            tcp::sockets(States::CONNECTED).into_iter().filter_map(connection).collect();
        found.sort_by_key(|connection| (connection.peer_port, connection.open));
        found.dedup();
        found
    }

    fn has_only_closed_sockets(&self, port: u16) -> bool {
        let mut sockets = tcp::sockets(States::CONNECTED);
        sockets.retain(|socket| socket.local.port() == port);
        !sockets.is_empty() && sockets.iter().all(|socket| socket.inode == 0 && !socket.is_open())
    }
}

/// The sockets that `pids` have open, each with the first process that has it.
fn sockets_of(pids: &[u32], states: States) -> Vec<(u32, tcp::Socket)> {
    let mut owners = HashMap::new();
    for &pid in pids {
        for inode in procfs::socket_inodes(pid) {
            owners.entry(inode).or_insert(pid);
        }
    }
    if owners.is_empty() {
        return Vec::new();
    }
    let owned = |socket: tcp::Socket| Some((*owners.get(&socket.inode)?, socket));
    tcp::sockets(states).into_iter().filter_map(owned).collect()
}

/// A socket that is closed on exec.
pub(super) fn socket(family: AddressFamily, kind: SocketType) -> Result<OwnedFd, Errno> {
    socket_with(family, kind, SocketFlags::CLOEXEC, None)
}

pub(super) fn realtime_signal(number: i32) -> Option<Signal> {
    raw::realtime_signal(number)
}

/// Names this process for `ps` and `top`, which would call one run as /proc/self/exe "exe".
pub(super) fn set_name(name: &CStr) {
    let _ = rustix::thread::set_name(name);
}

/// A timer that is readable once `length` has passed.
pub(super) fn timer(length: Duration) -> io::Result<OwnedFd> {
    let timer =
        timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
    let it_value = length.try_into().map_err(io::Error::other)?;
    let once = Itimerspec { it_value, it_interval: Timespec::default() };
    timerfd_settime(&timer, TimerfdTimerFlags::empty(), &once)?;
    Ok(timer)
}

pub(super) fn enlarge_pipe(pipe: BorrowedFd) {
    /// The most that an ordinary user may ask for by default.
    const SIZE: usize = 1 << 20;
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, SIZE);
}
