//! The platform: processes, ports, terminals, locks and sockets.
//!
//! This is the bottom layer, and the only one that knows which system it runs on. Where Linux
//! has a better tool than POSIX does, the choice is behind [`platform::Platform`].

mod detach;
mod doze;
pub mod files;
#[cfg(target_os = "linux")]
mod linux;
mod lock;
#[cfg(target_os = "macos")]
mod macos;
mod platform;
mod portable;
mod ports;
mod process;
mod raw;
mod socket;
mod spawn;
mod symlinks;
mod terminal;
mod tree;
mod usage;

use std::hash::{BuildHasher, RandomState};

#[cfg(target_os = "linux")]
use linux as native;
#[cfg(target_os = "macos")]
use macos as native;

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("taskward runs on Linux and macOS; on Windows, use WSL");

pub use detach::{detach, detached_command, own_program, spawn_detached, take_handles};
pub use doze::doze;
pub use lock::LivenessLock;
pub use ports::{
    Connection, Listener, connections_to, is_port_free, listeners_of, listeners_on, port_holder,
};
pub use process::{Process, signal_group};
pub use socket::{bind_in, connect_in};
pub use spawn::{
    Reaped, Terminal, become_subreaper, has_subreaper, installed_program, isolate, reap, widen_pipe,
};
pub use symlinks::{ResolvedPath, follow_symlinks};
pub use terminal::{Pty, foreground_group, line_limit, resize};
pub use tree::{Tree, descendants, survivors};
pub use usage::{Meter, any_runnable, cpu_time};

/// An open file, pipe or socket of any kind. Each of those converts to and from it.
pub type Handle = std::os::fd::OwnedFd;

/// The home folder in the user database, which `HOME` may differ from.
pub fn account_home() -> Option<std::path::PathBuf> {
    use uzers::os::unix::UserExt;
    Some(uzers::get_user_by_uid(uzers::get_current_uid())?.home_dir().to_owned())
}

/// The most inotify instances and watches that a user may have, where the system has such limits.
pub fn watch_limits() -> Option<(u64, u64)> {
    let path = |name| format!("/proc/sys/fs/inotify/max_user_{name}");
    let read = |name| std::fs::read_to_string(path(name)).ok()?.trim().parse().ok();
    read("instances").zip(read("watches"))
}

/// Holds a value unique to one run, which all of the run's processes inherit.
pub const MARKER_VARIABLE: &str = "TASKWARD_RUN";

/// The first argument of every keeper and of its short-lived intermediate.
pub const KEEPER_ARGUMENT: &str = "__keeper";

/// Set to `1`, makes Linux do without its own facilities as macOS must, for tests.
pub const PORTABLE_VARIABLE: &str = "TASKWARD_PORTABLE";

/// A number that no other call is likely to give. It is no secret.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}
