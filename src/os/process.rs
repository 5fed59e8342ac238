//! Inspecting and signalling a process.

use std::{io, iter, path::PathBuf, time::Duration};

use rustix::{
    io::Errno,
    process::{Signal, kill_process_group},
};

use super::{
    identity::{Process, Status, kernel_pid, unless_gone},
    native::{self, platform},
    platform::StreamTarget,
    portable,
    program::Program,
};

/// Makes this process run `command` instead. Returns only if that cannot be done.
pub fn replace_process(mut command: std::process::Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(&mut command)
}

impl Process {
    /// The process that has `pid` now, even if it has ended and is not yet reaped.
    pub fn of(pid: u32) -> Option<Self> {
        native::status(pid).map(|status| status.process())
    }

    pub fn current() -> Option<Self> {
        Self::of(std::process::id())
    }

    /// False for a zombie, and for a process of another pid namespace, which cannot be seen.
    pub fn is_alive(&self) -> bool {
        self.status().is_some_and(|status| !status.is_zombie)
    }

    /// Whether it began after the machine last started, alive or not.
    pub fn is_of_this_boot(&self) -> bool {
        // macOS has no id for a boot, and dates for start times.
        let uptime = Duration::from_secs(sysinfo::System::uptime().unwrap_or_default() + 2);
        Self::current().is_some_and(|it| it.boot == self.boot)
            && native::time_since(self.started) <= uptime
    }

    /// Signals this process, never a later holder of its pid. One that is gone is no error.
    pub fn signal(&self, signal: i32) -> io::Result<()> {
        platform().signal(self, kernel_signal(signal)?)
    }

    /// The kernel's short name for it, or nothing once it is gone.
    pub fn name(&self) -> String {
        self.status().map(|status| status.name).unwrap_or_default()
    }

    /// Its arguments joined by spaces, or else its name.
    pub fn command_line(&self) -> String {
        let arguments = platform().arguments(self.pid);
        let Some(status) = self.status() else { return String::new() };
        let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
        match words.join(" ").trim_end() {
            "" => status.name,
            line => line.to_owned(),
        }
    }

    /// Empty once it is gone.
    pub fn program(&self) -> Program {
        self.status().as_ref().map(Program::of).unwrap_or_default()
    }

    pub fn age(&self) -> Option<Duration> {
        self.status().map(|status| native::time_since(status.started))
    }

    /// Whether it has a handler for `signal`. False where the system does not say.
    pub fn catches(&self, signal: i32) -> bool {
        platform().catches(self, signal)
    }

    /// Whether a debugger such as gdb, or a tool such as strace, has hold of it.
    pub fn is_traced(&self) -> bool {
        native::is_traced(self.pid) && self.is_alive()
    }

    /// What its standard stream of this number leads to.
    pub fn stream(&self, number: u8) -> StreamTarget {
        platform().stream(self.pid, number)
    }

    /// Its `NAME=value` entries, if this user may read them. They may hold secrets.
    pub fn environment(&self) -> Vec<String> {
        let entries = platform().environment(self.pid);
        entries.iter().map(|entry| entry.to_string_lossy().into_owned()).collect()
    }

    pub fn executable(&self) -> Option<PathBuf> {
        portable::executable(self.pid).filter(|_| self.is_alive())
    }

    /// Its working directory.
    pub fn directory(&self) -> Option<PathBuf> {
        portable::directory(self.pid).filter(|_| self.is_alive())
    }

    pub fn session(&self) -> Option<u32> {
        self.status().map(|status| status.session)
    }

    pub fn parent(&self) -> Option<u32> {
        self.status().map(|status| status.parent)
    }

    /// The pids of its parent, that one's parent, and so on.
    pub fn ancestors(&self) -> Vec<u32> {
        let chain = self.status().into_iter().flat_map(lineage);
        chain.map(|status| status.parent).filter(|&parent| parent != 0).collect()
    }

    /// `None` unless the pid still means this process.
    pub(super) fn status(&self) -> Option<Status> {
        native::status(self.pid).filter(|status| status.process() == *self)
    }
}

/// A process and its ancestors, nearest first.
pub(super) fn lineage(status: Status) -> impl Iterator<Item = Status> {
    iter::successors(Some(status), |child| {
        // A "parent" that is younger than its child is another process that has reused the pid.
        native::status(child.parent).filter(|parent| parent.started <= child.started)
    })
}

/// Signals the process group that `leader` made. An empty group is no error.
///
/// A group has no identity beyond its number: the caller must know that it is still its own.
pub fn signal_group(leader: u32, signal: i32) -> io::Result<()> {
    // To the kernel, group 1 means every process.
    let group = kernel_pid(leader).filter(|pid| !pid.is_init()).ok_or(Errno::INVAL)?;
    unless_gone(kill_process_group(group, kernel_signal(signal)?))
}

pub(super) fn kernel_signal(signal: i32) -> Result<Signal, Errno> {
    Signal::from_named_raw(signal).or_else(|| native::realtime_signal(signal)).ok_or(Errno::INVAL)
}
