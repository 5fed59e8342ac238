//! Adopting orphans, and collecting the exit statuses of children.

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus};

use rustix::process::{WaitOptions, wait};

use super::native::platform;

/// Makes orphans below this process its children, where the system can.
pub fn become_subreaper() -> io::Result<()> {
    platform().become_subreaper()
}

/// Whether [`become_subreaper`] works here, so that no daemon can escape.
pub fn has_subreaper() -> bool {
    platform().has_subreaper()
}

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaped {
    Code(i32),
    Signal(i32),
}

impl Reaped {
    /// `None` for a child that has only stopped.
    pub fn of(status: ExitStatus) -> Option<Self> {
        status.code().map(Self::Code).or(status.signal().map(Self::Signal))
    }
}

/// Collects one child that has ended, if there is any.
pub fn reap() -> Option<(u32, Reaped)> {
    loop {
        let (pid, status) = wait(WaitOptions::NOHANG).ok()??;
        let signal = || status.terminating_signal().map(Reaped::Signal);
        // A child that asked to be traced also reports its stops.
        if let Some(end) = status.exit_status().map(Reaped::Code).or_else(signal) {
            return Some((pid.as_raw_pid().unsigned_abs(), end));
        }
    }
}
