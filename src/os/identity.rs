//! What identifies a process. A pid alone does not, since the system reuses it.

use std::{cmp::Ordering, io};

use rustix::{io::Errno, process::Pid};
use serde::{Deserialize, Serialize};

use super::raw;

/// The identity of a process. No other process, before or after a reboot, has the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub(super) boot: String,
    namespace: u64,
    pub(super) started: u64,
}

impl Process {
    /// Orders the older first. Within one tick of the system's clock, the pids decide.
    pub fn by_age(&self, other: &Self) -> Ordering {
        (self.started, self.pid).cmp(&(other.started, other.pid))
    }
}

/// What the kernel says of a process at one moment.
#[derive(Clone, Debug)]
pub(super) struct Status {
    pub pid: u32,
    /// The boot and the pid namespace in which `pid` and `started` have their meaning.
    pub scope: (&'static str, u64),
    pub name: String,
    pub parent: u32,
    pub session: u32,
    /// In the system's own unit, for comparison only.
    pub started: u64,
    /// It has ended, and waits to be reaped.
    pub is_zombie: bool,
    /// It has more than one thread.
    #[cfg(target_os = "linux")]
    pub has_threads: bool,
}

impl Status {
    pub fn process(&self) -> Process {
        let (boot, namespace) = self.scope;
        Process { pid: self.pid, boot: boot.to_owned(), namespace, started: self.started }
    }
}

/// `None` for the numbers that system calls would take for a group of processes.
pub(super) fn kernel_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok()?)
}

/// Every system tells this of every process, even of one whose status it hides.
pub(super) fn session_of(pid: u32) -> Option<u32> {
    kernel_pid(pid).and_then(|pid| raw::session_of(pid.as_raw_pid()))
}

/// Treats a signal that found no process as sent.
pub(super) fn unless_gone(sent: Result<(), Errno>) -> io::Result<()> {
    match sent {
        Ok(()) | Err(Errno::SRCH) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
