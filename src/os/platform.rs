//! The seam between what Linux offers and what any Unix does.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use rustix::process::Signal;

use super::{
    Connection, Listener, PORTABLE_VARIABLE, Process, native, portable::Portable, process::Status,
    socket::Shortcut,
};

/// The facilities that have two implementations.
pub(super) trait Platform: Sync {
    /// Whether the orphans below a keeper become its children.
    fn has_subreaper(&self) -> bool;
    fn become_subreaper(&self) -> io::Result<()>;
    fn own_program(&self) -> io::Result<PathBuf>;
    /// A name for `dir` that fits in a socket address.
    fn shortcut(&self, dir: &Path) -> io::Result<Shortcut>;

    /// Every process of the machine.
    fn pids(&self) -> Vec<u32>;
    /// `None` if the system does not list them, so that only a scan can tell.
    fn children(&self, parent: &Status) -> Option<Vec<u32>>;
    fn arguments(&self, pid: u32) -> Vec<OsString>;
    /// As `NAME=value`, and as it was when the process began its program.
    fn environment(&self, pid: u32) -> Vec<OsString>;
    fn signal(&self, process: &Process, signal: Signal) -> io::Result<()>;

    /// One for each of `processes` that still exists.
    fn cpu_times(&self, processes: &[Process]) -> Vec<CpuTime>;
    fn any_runnable(&self, processes: &[Process]) -> bool;

    fn listeners_of(&self, pids: &[u32]) -> Vec<Listener>;
    fn listeners_on(&self, port: u16) -> Vec<Listener>;
    fn connections_to(&self, ports: &[u16]) -> Vec<Connection>;
    /// Whether the port has sockets, and all are the remains of closed connections.
    fn only_lingers(&self, port: u16) -> bool;
}

/// The processor time that one process has used.
pub(super) struct CpuTime {
    pub pid: u32,
    pub own: Duration,
    /// That of the children that it has reaped, where the system says.
    pub reaped: Duration,
}

/// The platform in use.
pub(super) fn platform() -> &'static dyn Platform {
    static CHOSEN: LazyLock<&dyn Platform> = LazyLock::new(|| {
        let is_portable = env::var_os(PORTABLE_VARIABLE).is_some_and(|value| value == "1");
        if is_portable { &Portable } else { native::PLATFORM }
    });
    *CHOSEN
}
