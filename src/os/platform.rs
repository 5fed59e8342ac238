//! The calls that have one implementation for Linux and one for any Unix.

use std::{
    ffi::OsString,
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::Signal;

use super::identity::{Process, Status};

pub(super) trait Platform: Sync {
    /// Whether the orphans below a keeper become its children.
    fn has_subreaper(&self) -> bool;
    fn become_subreaper(&self) -> io::Result<()>;
    /// Whether the system's libraries work in a process that has forked and not run a new program.
    fn is_usable_after_fork(&self) -> bool;
    /// A place for files that may be lost, but should last a week.
    fn log_base(&self) -> PathBuf;
    fn own_program(&self) -> io::Result<PathBuf>;
    /// A name for `dir` that fits in a socket address.
    fn short_path(&self, dir: &Path) -> io::Result<ShortPath>;

    /// Every process of the machine.
    fn pids(&self) -> Vec<u32>;
    /// `None` if the system does not list them, so that only a scan can tell.
    fn children(&self, parent: &Status) -> Option<Vec<u32>>;
    fn arguments(&self, pid: u32) -> Vec<OsString>;
    /// The `NAME=value` entries from when the process began its program.
    fn environment(&self, pid: u32) -> Vec<OsString>;
    /// The position in an open file. It is read only where an environment may be hidden.
    fn file_offset(&self, pid: u32, descriptor: i32) -> Option<u64>;
    fn signal(&self, process: &Process, signal: Signal) -> io::Result<()>;
    fn catches(&self, process: &Process, signal: i32) -> bool;
    fn stream(&self, pid: u32, number: u8) -> StreamTarget;

    /// One entry for each of `processes` that still exists.
    fn cpu_times(&self, processes: &[Process]) -> Vec<CpuTime>;
    fn any_runnable(&self, processes: &[Process]) -> bool;

    fn listeners_of(&self, pids: &[u32]) -> Vec<Listener>;
    fn listeners_on(&self, port: u16) -> Vec<Listener>;
    fn sees_every_listener(&self) -> bool;
    fn waiting_clients(&self, port: u16) -> Option<u32>;
    fn connections_to(&self, ports: &[u16]) -> Vec<Connection>;
    /// Whether the port has sockets, and all are the remains of closed connections.
    fn has_only_closed_sockets(&self, port: u16) -> bool;
}

/// What a process's standard stream leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamTarget {
    /// Both ends of a pipe have the same number.
    Pipe(u64),
    Null,
    /// Anything else, and all where the system does not say.
    Other,
}

/// The processor time that one process has used.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct CpuTime {
    pub pid: u32,
    pub own: Duration,
    /// The time of the children that it has reaped, where the system says.
    pub reaped: Duration,
}

/// A short path to a folder, valid as long as this value lives.
pub(super) struct ShortPath {
    pub dir: PathBuf,
    _backing: Box<dyn Send + Sync>,
}

impl ShortPath {
    /// `backing` is whatever must be kept for `dir` to stay valid.
    pub fn new(dir: PathBuf, backing: impl Send + Sync + 'static) -> Self {
        Self { dir, _backing: Box::new(backing) }
    }
}

#[derive(Clone, Copy)]
pub(super) enum TcpState {
    Listening,
    Established,
}

/// A listening TCP socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddr,
    /// Tells a socket from a later one on the same address; 0 where the system does not say.
    pub id: u64,
    pub pid: Option<u32>,
}

/// A TCP connection to a local port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    /// 0 where the system does not say.
    pub peer_port: u16,
    pub open: bool,
}
