//! Running a copy of this program that outlives its caller.
//!
//! The caller uses [`detached_command`] and [`spawn_detached`]. The copy calls [`detach`] and then
//! [`take_handles`].

use std::{
    env,
    ffi::OsStr,
    fs::File,
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process::{self, Child, Command, Stdio},
};

use rustix::{
    process::setsid,
    stdio::{dup2_stdin, dup2_stdout},
};

use super::{
    files::Handle,
    identity::Process,
    native::{self, platform},
    open_limit, raw,
};

/// The first argument of every keeper, and of the short-lived process that forks it.
pub const KEEPER_ARGUMENT: &str = "__keeper";
/// Holds the pid of a process that has detached and then started this program afresh.
const DETACHED_VARIABLE: &str = "TASKWARD_DETACHED";

/// A command that runs this very binary, with [`KEEPER_ARGUMENT`] as its first argument.
pub fn detached_command() -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    command.arg0("taskward").arg(KEEPER_ARGUMENT);
    Ok(command)
}

/// Starts `command`, and hands it two open files or sockets. Needs a Tokio runtime.
pub fn spawn_detached(command: Command, first: Option<Handle>, second: Handle) -> io::Result<()> {
    let mut intermediate = spawn_with_handles(command, first, second)?;
    tokio::task::spawn_blocking(move || intermediate.wait());
    Ok(())
}

/// Like [`spawn_detached`], for a caller that reaps the short-lived child itself.
pub fn spawn_with_handles(
    mut command: Command,
    first: Option<Handle>,
    second: Handle,
) -> io::Result<Child> {
    command.stdin(first.map_or_else(Stdio::null, Stdio::from)).stdout(second).stderr(Stdio::null());
    open_limit::restore_in(&mut command);
    command.spawn()
}

/// Cuts every tie to the caller but the three standard streams, and returns in a new process.
///
/// It must come first in `main`, since it forks and closes every other descriptor.
pub fn detach() -> io::Result<()> {
    raw::close_inherited_descriptors(native::OWN_DESCRIPTORS)?;
    let own_pid = || process::id().to_string();
    if env::var(DETACHED_VARIABLE) != Ok(own_pid()) {
        // The leader of a group cannot make a session, but its child can.
        let has_session = setsid().is_ok();
        raw::continue_in_child()?;
        if !has_session {
            setsid()?;
        }
        if !platform().is_usable_after_fork() {
            let mut again = detached_command()?;
            return Err(again
                .args(env::args_os().skip(2))
                .env(DETACHED_VARIABLE, own_pid())
                .exec());
        }
    }
    raw::prepare_keeper_signals()?;
    native::set_name(c"taskward");
    env::set_current_dir("/")
}

/// The two handles given to [`spawn_detached`]. Children of this process do not inherit them.
pub fn take_handles() -> io::Result<(Handle, Handle)> {
    let first = io::stdin().as_fd().try_clone_to_owned()?;
    let second = io::stdout().as_fd().try_clone_to_owned()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    Ok((first, second))
}

/// The detached copies of this program that have `arguments` after [`KEEPER_ARGUMENT`].
pub fn detached_with(arguments: &[&OsStr]) -> Vec<Process> {
    let has_them = |pid: &u32| matches!(&platform().arguments(*pid)[..], [_, first, rest @ ..] if first == KEEPER_ARGUMENT && rest == arguments);
    platform().pids().into_iter().filter(has_them).filter_map(Process::of).collect()
}

/// A path that runs this very binary; on Linux, even after it was replaced on disk.
fn own_program() -> io::Result<PathBuf> {
    platform().own_program()
}
