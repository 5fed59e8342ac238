//! A supervisor of named, idempotent tasks for coding agents.
//!
//! A [`Supervisor`] performs requests, each of which is one MCP tool and has one answer type. The
//! tasks are the same that the `taskward` program sees, and they outlive the caller. [`Server`]
//! offers the requests over MCP.
//!
//! ```no_run
//! use taskward::{Ensure, Options, Supervisor};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     taskward::init();
//!     // Any Tokio runtime will do that has its I/O and time drivers.
//!     let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
//!
//!     let mut request = Ensure::new("web");
//!     request.command = Some("npm run dev".into());
//!     let ensured = runtime.block_on(Supervisor::new(Options::default())?.perform(request))?;
//!     println!("{} at {:?}", ensured.task.state, ensured.task.url);
//!     Ok(())
//! }
//! ```
//!
//! Requests and answers have the JSON form of their tools, through `serde`. Their implementations
//! of `clap`'s and `schemars`' traits serve the program, and may change in any release.

mod access;
mod api;
mod browser;
mod channels;
mod check;
mod cli;
mod config;
mod context;
mod diagnose;
mod doctor;
mod error;
#[cfg(test)]
mod fuzz;
mod guard;
mod hook;
mod http;
mod keeper;
mod local;
mod logs;
mod mcp;
mod notices;
mod os;
mod proxy;
mod relay;
mod remote;
mod secrets;
mod serve;
mod setup;
mod store;
mod supervisor;
mod task;
mod terminal;
mod text;
mod tui;
mod view;
mod watch;

use std::{env, process::ExitCode, sync::atomic::Ordering};

pub use api::{
    Check, Checked, Cleanup, Details, Ensure, EnsureStatus, Ensured, Input, List, Listing, LogPage,
    Logs, Operation, Outcome, PastRun, Place, Problem, Ran, Report, Response, Run, Status, Stop,
    StopStatus, Stopped, Task, Until, Verdict, Wait, Waited,
};
pub use error::{Error, ErrorCode, Result};
pub use mcp::Server;
pub use supervisor::{Options, Restrictions, Supervisor};
pub use task::{Kind, PortChoice, Restart, State};

/// Must be the first thing in `main` of any program that starts tasks, before a thread exists.
///
/// Each task's keeper is the calling program, run again. In such a process this does not return.
pub fn init() {
    os::imitate_macos_limits();
    keeper::CAN_KEEP.store(true, Ordering::Relaxed);
    if env::args_os().nth(1).is_some_and(|argument| argument == os::KEEPER_ARGUMENT) {
        let outcome = match env::args_os().nth(2).as_deref().and_then(|role| role.to_str()) {
            Some(remote::FORWARDER_ARGUMENT) => remote::forwarder_main(),
            Some(remote::LINK_ARGUMENT) => remote::link_main(),
            Some(browser::HELPER_ARGUMENT) => browser::helper_main(),
            Some(supervisor::GUARD_ARGUMENT) => supervisor::guard_main(),
            Some(proxy::ARGUMENT) => proxy::main(),
            _ => keeper::main(),
        };
        std::process::exit(outcome.is_err().into());
    }
}

/// The whole `taskward` program.
#[doc(hidden)]
pub fn main() -> ExitCode {
    init();
    cli::main()
}
