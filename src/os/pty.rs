//! Pseudo-terminals.

use std::io;

use rustix::{
    fs::{Mode, OFlags, open},
    pty::{grantpt, ptsname, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcgetpgrp, tcsetwinsize},
};

use super::files::Handle;

/// The controlling end of a pseudo-terminal.
#[derive(Debug)]
pub struct Pty(Handle);

impl Pty {
    /// Also gives the end for the child. Both are closed on exec.
    pub fn open(rows: u16, columns: u16) -> io::Result<(Self, Handle)> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        // This is `posix_openpt`, which on macOS takes no close-on-exec flag.
        let pty = Self(open("/dev/ptmx", flags, Mode::empty())?);
        grantpt(&pty.0)?;
        unlockpt(&pty.0)?;
        let child_end = open(ptsname(&pty.0, Vec::new())?, flags, Mode::empty())?;
        pty.resize(rows, columns)?;
        Ok((pty, child_end))
    }

    /// A handle from which to read the child's output, or to which to write its input.
    pub fn handle(&self) -> io::Result<Handle> {
        self.0.try_clone()
    }

    /// Sets the size, which sends SIGWINCH to the foreground group.
    pub fn resize(&self, rows: u16, columns: u16) -> io::Result<()> {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(tcsetwinsize(&self.0, size)?)
    }

    /// The longest line that the terminal passes on whole, while it gathers input by lines.
    pub fn line_limit(&self) -> Option<usize> {
        let limit = if cfg!(target_os = "linux") { 4095 } else { 1023 };
        tcgetattr(&self.0).ok()?.local_modes.contains(LocalModes::ICANON).then_some(limit)
    }

    /// The process group that the terminal's input goes to, if it controls a session.
    pub fn foreground_group(&self) -> Option<u32> {
        tcgetpgrp(&self.0).ok().map(|group| group.as_raw_pid().unsigned_abs())
    }
}
