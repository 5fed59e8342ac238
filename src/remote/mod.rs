//! The operations on other machines, through the system's `ssh` or a command prefix.
//!
//! ```text
//! hosts, aliases   what a host's name means
//! route            a task's place on a host
//! forward          one request there, and its answer as it holds on this machine
//! read, terminal   a task's output from there, for a follower; keys to its terminal
//! all_hosts, check the parts of a list, a stop, a reload and a check that are on hosts
//! exchange         a message and its answer, repeated across cuts  (pending: a start in doubt)
//! link             the one session with a host that all processes of this machine share
//! session          one `sh` on the host, which becomes taskward's relay  (ssh_errors: why not)
//! shell/           jobs kept by that `sh` alone, where there is no taskward
//! registry         what a project remembers of its tasks on hosts
//! forwarder        the process on this machine for such a task: its port, its news and its wake
//! ```
//!
//! Only the host knows a task's state. Nothing here concludes from a silent host that a task ended.

mod aliases;
mod all_hosts;
mod check;
mod exchange;
mod forward;
mod forwarder;
mod hosts;
mod link;
mod pending;
mod read;
mod registry;
mod route;
mod session;
mod shell;
mod ssh_errors;
mod terminal;

pub use all_hosts::{
    HostListing, add_remote_tasks, forget_tasks_of_removed_hosts, list_hosts, reload, stop_all,
};
pub use check::{add_remote_checks, check};
pub use forward::{forward, forward_and_await_end, measure};
pub use forwarder::{FORWARDER_ARGUMENT, main as forwarder_main, revive_forwarders};
pub use hosts::known_hosts;
pub use link::{LINK_ARGUMENT, linked_hosts, main as link_main};
pub use read::OutputReader;
pub use registry::{Entry, RemoteTasks};
pub use route::Route;
pub use session::Mode;
pub use terminal::Terminal;
