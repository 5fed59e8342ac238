//! Chooses the implementation for the system that this program runs on.

use std::{env, sync::LazyLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[cfg(target_os = "linux")]
pub(super) use super::linux::*;
#[cfg(target_os = "macos")]
pub(super) use super::macos::*;
use super::{platform::Platform, portable::Portable};

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("taskward runs on Linux and macOS; on Windows, use WSL");

/// Set to `1`, this makes Linux use the implementation that macOS uses, with only the answers
/// that macOS would give. It is for tests.
pub const PORTABLE_VARIABLE: &str = "TASKWARD_PORTABLE";

pub(super) fn platform() -> &'static dyn Platform {
    static CHOSEN: LazyLock<&dyn Platform> =
        LazyLock::new(|| if is_imitating_macos() { &Portable } else { PLATFORM });
    *CHOSEN
}

/// In the portable mode, lowers the limit on open files to the one that macOS starts a program with.
pub fn imitate_macos_limits() {
    if is_imitating_macos() {
        let limit = getrlimit(Resource::Nofile);
        let current = Some(limit.current.map_or(256, |it| it.min(256)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

fn is_imitating_macos() -> bool {
    cfg!(target_os = "linux") && env::var_os(PORTABLE_VARIABLE).is_some_and(|value| value == "1")
}
