//! A supervisor of named, idempotent tasks for coding agents.

mod cli;
mod config;
mod diagnose;
mod error;
mod hook;
mod http;
mod keeper;
mod logs;
mod mcp;
mod os;
mod remote;
mod serve;
mod setup;
mod store;
mod supervisor;
mod task;
mod watch;

use std::{env, process::ExitCode};

pub use error::{Error, ErrorCode, Result};
pub use mcp::Server;
pub use store::Wake;
pub use supervisor::{
    Details, Ensure, EnsureStatus, Ensured, Input, List, Listing, LogPage, Logs, Operation,
    Options, Outcome, PastRun, Place, Ran, Report, Response, Restrictions, Run, Status, Stop,
    StopStatus, Stopped, Supervisor, Task, Until, Wait, Waited,
};
pub use task::{Kind, PortChoice, Restart, State};

/// Must be the first thing in `main` of any program that starts tasks, before a thread exists.
///
/// Each task's keeper is the calling program, run again. In such a process this does not return.
pub fn init() {
    if env::args_os().nth(1).is_some_and(|argument| argument == os::KEEPER_ARGUMENT) {
        let is_escort = env::args_os().nth(2).is_some_and(|it| it == remote::ESCORT_ARGUMENT);
        let kept = if is_escort { remote::escort() } else { keeper::main() };
        std::process::exit(kept.is_err().into());
    }
}

/// The whole `taskward` program.
#[doc(hidden)]
pub fn main() -> ExitCode {
    init();
    cli::main()
}
