//! Pseudo-terminals.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    fs::{Mode, OFlags, open},
    pty::{grantpt, ptsname, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcgetpgrp, tcsetwinsize},
};

/// Both ends of a pseudo-terminal, closed on exec.
#[derive(Debug)]
pub struct Pty {
    pub master: OwnedFd,
    pub slave: OwnedFd,
}

impl Pty {
    pub fn open(rows: u16, columns: u16) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        // This is `posix_openpt`, which on macOS takes no close-on-exec flag.
        let master = open("/dev/ptmx", flags, Mode::empty())?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let slave = open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        resize(master.as_fd(), rows, columns)?;
        Ok(Self { master, slave })
    }
}

/// Sets the size, which sends SIGWINCH to the foreground group.
pub fn resize(master: BorrowedFd, rows: u16, columns: u16) -> io::Result<()> {
    Ok(tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}

/// The longest line that the terminal passes on whole, while it gathers input by lines.
pub fn line_limit(master: BorrowedFd) -> Option<usize> {
    let limit = if cfg!(target_os = "linux") { 4095 } else { 1023 };
    tcgetattr(master).ok()?.local_modes.contains(LocalModes::ICANON).then_some(limit)
}

/// The process group that the terminal's input goes to, if it controls a session.
pub fn foreground_group(master: BorrowedFd) -> Option<u32> {
    tcgetpgrp(master).ok().map(|group| group.as_raw_pid().unsigned_abs())
}
