//! The platform: processes, ports, terminals, locks and sockets.
//!
//! This is the bottom layer, and the only one that knows which system it runs on. Where Linux
//! has a better tool than POSIX does, the choice is behind [`platform::Platform`].

mod children;
mod claim;
mod console;
mod desktop;
mod detach;
pub mod files;
mod identity;
#[cfg(target_os = "linux")]
mod linux;
mod lock;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(not(target_os = "macos"), expect(dead_code, reason = "only its tests use it here"))]
mod macos_records;
mod marker;
mod native;
mod open_folder;
mod open_limit;
mod ownership;
mod pipe;
mod platform;
mod portable;
mod ports;
mod process;
mod program;
mod pty;
mod raw;
mod shared;
mod signal;
mod site;
mod socket;
mod symlinks;
mod timer;
mod tree;
mod usage;

use std::hash::{BuildHasher, RandomState};

pub use children::{Reaped, become_subreaper, has_subreaper, reap};
pub use claim::{CLAIM_VARIABLE, Claim, ClaimKey};
pub use console::{
    Interruptions, RawMode, raise_resize, terminal_size, wait_until_stdout_is_closed,
};
pub use desktop::{browser_program, open_with};
pub use detach::{
    KEEPER_ARGUMENT, detach, detached_command, detached_with, spawn_detached, spawn_with_handles,
    take_handles,
};
pub use identity::Process;
pub use lock::LivenessLock;
pub use marker::{MARKER_VARIABLE, open_marker_file};
pub use native::{PORTABLE_VARIABLE, imitate_macos_limits};
pub use open_folder::OpenFolder;
pub use open_limit::raise_open_limit;
pub use ownership::{Ownership, Shared};
pub use pipe::{
    PipeReader, PipeWriter, ReadBuffer, command_with_debugging_pipe, discard_until_closed,
    pipe_writer,
};
pub use platform::{Listener, StreamTarget};
pub use portable::installed_program;
pub use ports::{
    LOCALHOST, accepts_connections, connections_to, is_own_address, is_port_free, is_port_free_on,
    listeners_of, listeners_on, port_holder, sees_every_listener, waiting_clients,
    work_of_listeners,
};
pub use process::{replace_process, signal_group};
pub use pty::Pty;
pub use raw::{Terminal, isolate};
pub use signal::{SIGCONT, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SignalListener, signal_name};
pub use site::Site;
pub use socket::{Socket, SocketListener, bind_in, connect_in, is_denied_by_sandbox, socket_pair};
pub use symlinks::{ResolvedPath, follow_symlinks};
pub use timer::sleep_without_wakeups;
pub use tree::{Tree, descendants, survivors};
pub use usage::{Meter, any_runnable, can_measure, cpu_time, memory_above};

/// The inverse of `OsString::into_encoded_bytes`.
pub fn string_from_bytes(bytes: Vec<u8>) -> std::ffi::OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes)
}

/// The home folder in the user database, which `HOME` may differ from.
pub fn account_home() -> Option<std::path::PathBuf> {
    use uzers::os::unix::UserExt;
    Some(uzers::get_user_by_uid(uzers::get_current_uid())?.home_dir().to_owned())
}

/// The login shell in the user database.
pub fn account_shell() -> Option<std::path::PathBuf> {
    use uzers::os::unix::UserExt;
    Some(uzers::get_user_by_uid(uzers::get_current_uid())?.shell().to_owned())
}

/// The folder in which logs are kept, unless the user names another.
pub fn default_log_base() -> std::path::PathBuf {
    native::platform().log_base()
}

pub fn machine_name() -> Option<String> {
    sysinfo::System::host_name().ok()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The most inotify instances and watches that a user may have, where the system has such limits.
pub fn watch_limits() -> Option<(u64, u64)> {
    let path = |name| format!("/proc/sys/fs/inotify/max_user_{name}");
    let read = |name| std::fs::read_to_string(path(name)).ok()?.trim().parse().ok();
    read("instances").zip(read("watches"))
}

/// A number that no other call is likely to give. It is no secret.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}
