//! The reverse proxy that gives each task a URL by name.
//!
//! It is a detached process that holds no task state and remembers no port. A request goes over an
//! idle connection to its task if there is one (`pool`), and then reads no file. For each new
//! connection the supervisor is asked where the task serves now (`waiting`), so a port that has
//! passed to another worktree is never dialled.

mod control;
mod forward;
mod guard;
mod page;
mod pool;
mod server;
mod waiting;

pub use control::{DEFAULT_PORT, start, stop};
pub use server::main;

/// Follows [`crate::os::KEEPER_ARGUMENT`], with which no task's sweep ends a process.
pub const ARGUMENT: &str = "proxy";
