//! The birth and death of keepers and of their children.

use std::{env, io, os::fd::BorrowedFd, path::PathBuf, process::Command};

use rustix::process::{WaitOptions, wait};

use super::{native, platform::platform, raw};

/// Where this program is installed, for people and for settings files.
pub fn installed_program() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    match path.to_str().and_then(|path| path.strip_suffix(" (deleted)")) {
        Some(replaced) if !path.exists() => Ok(replaced.into()),
        _ => Ok(path),
    }
}

/// Makes orphans below this process its children, where the system can.
pub fn become_subreaper() -> io::Result<()> {
    platform().become_subreaper()
}

/// Whether it can, so that no daemon escapes.
pub fn has_subreaper() -> bool {
    platform().has_subreaper()
}

/// A child's controlling terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terminal {
    None,
    /// The terminal that is its standard input.
    Stdin,
}

/// Gives the child its own session, the default handling of all signals, and none blocked.
pub fn isolate(command: &mut Command, terminal: Terminal) {
    raw::isolate(command, terminal);
}

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaped {
    Code(i32),
    Signal(i32),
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

/// Lets a pipe hold more, where the system can, so that a flood takes fewer wake-ups.
pub fn widen_pipe(pipe: BorrowedFd) {
    native::widen_pipe(pipe);
}
