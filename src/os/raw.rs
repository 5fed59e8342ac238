//! The system calls that have no safe wrapper. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

#[cfg(target_os = "macos")]
pub(super) mod macos;

use std::{
    fs, io,
    mem::MaybeUninit,
    ops::Range,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::Command,
    ptr,
};

use rustix::{
    process::{ioctl_tiocsctty, setsid},
    stdio::stdin,
};

/// No supported system has a higher signal. A system harmlessly refuses those that it lacks.
const LAST_SIGNAL: i32 = 64;

/// A child's controlling terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terminal {
    None,
    /// The terminal that is its standard input.
    Stdin,
}

/// Gives the child its own session, the default handling of all signals, and none blocked.
pub fn isolate(command: &mut Command, terminal: Terminal) {
    let in_child = move || {
        setsid()?;
        if terminal == Terminal::Stdin {
            ioctl_tiocsctty(stdin())?;
        }
        (1..=LAST_SIGNAL).for_each(handle_by_default);
        unblock_signals()
    };
    // SAFETY: the closure makes only async-signal-safe calls, and neither allocates nor locks.
    unsafe { command.pre_exec(in_child) };
}

pub(super) fn limit_open_files(command: &mut Command, limit: rustix::process::Rlimit) {
    let in_child =
        move || Ok(rustix::process::setrlimit(rustix::process::Resource::Nofile, limit)?);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(in_child) };
}

/// Closes every descriptor above standard error, before anything in this process owns one.
pub(super) fn close_inherited_descriptors(listing: &str) -> io::Result<()> {
    let open: Vec<i32> = fs::read_dir(listing)?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: it has no owner. The listing's own is closed already, and nothing has been
        // opened since, so closing that again only fails.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

/// Forks a process that has one thread. The parent exits with 0.
pub(super) fn continue_in_child() -> io::Result<()> {
    // SAFETY: there is no other thread whose locks the child could inherit.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(()),
        // SAFETY: it takes no pointers, and leaves buffers and destructors to the child.
        _ => unsafe { libc::_exit(0) },
    }
}

/// Resets the signal state that the caller may have passed on: an ignored SIGCHLD would discard exit statuses.
pub(super) fn prepare_keeper_signals() -> io::Result<()> {
    handle_by_default(libc::SIGCHLD);
    unblock_signals()
}

fn handle_by_default(signal: i32) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

fn unblock_signals() -> io::Result<()> {
    let mut none = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before `sigprocmask` reads it.
    let result = unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut())
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// `rustix::process::getsid` cannot give the session 0, which kernel threads have.
pub(super) fn session_of(pid: i32) -> Option<u32> {
    // SAFETY: it takes no pointers.
    unsafe { libc::getsid(pid) }.try_into().ok()
}

/// Takes a shared lock on one byte of `file`. It lasts until that open file is closed, whatever
/// other descriptors of the same file this process opens and closes.
pub(super) fn lock_byte(file: &fs::File, offset: u64) -> io::Result<()> {
    record_lock(file, libc::F_OFD_SETLK, libc::F_RDLCK, offset..offset + 1).map(drop)
}

/// The offset of some lock that another open file has within `range`.
pub(super) fn locked_byte(file: &fs::File, range: Range<u64>) -> Option<u64> {
    let lock = record_lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, range).ok()?;
    (i64::from(lock.l_type) != i64::from(libc::F_UNLCK)).then(|| lock.l_start.try_into().ok())?
}

fn record_lock(
    file: &fs::File,
    command: i32,
    kind: impl TryInto<libc::c_short>,
    range: Range<u64>,
) -> io::Result<libc::flock> {
    let invalid = || io::Error::from(io::ErrorKind::InvalidInput);
    // SAFETY: the struct holds only integers, and these commands require the unused ones to be 0.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind.try_into().map_err(|_| invalid())?;
    lock.l_start = range.start.try_into().map_err(|_| invalid())?;
    lock.l_len = (range.end - range.start).try_into().map_err(|_| invalid())?;
    // SAFETY: the descriptor is open, and both commands take a pointer to one live `flock`.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) };
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(lock) }
}

/// One of the real-time signals that the C library leaves to programs.
#[cfg(target_os = "linux")]
pub(super) fn realtime_signal(number: i32) -> Option<rustix::process::Signal> {
    let is_realtime = (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&number);
    // SAFETY: a number in that range is a valid signal, and not a reserved one.
    is_realtime.then(|| unsafe { rustix::process::Signal::from_raw_unchecked(number) })
}

/// The processor time of all of a process's threads, finer than the ticks of /proc.
#[cfg(target_os = "linux")]
pub(super) fn cpu_clock(pid: u32) -> Option<std::time::Duration> {
    let (pid, mut clock, mut time) = (pid.try_into().ok()?, 0, MaybeUninit::uninit());
    // SAFETY: both calls write to live locals, and `time` is read only after it was filled.
    let time = unsafe {
        let is_filled = libc::clock_getcpuclockid(pid, &mut clock) == 0
            && libc::clock_gettime(clock, time.as_mut_ptr()) == 0;
        is_filled.then(|| time.assume_init())
    }?;
    Some(std::time::Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
}
