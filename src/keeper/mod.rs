//! The keeper: one detached process for each task, which is the task's parent.
//!
//! It owns the task's pipes, is the only writer of its status and log, and exits when the task is
//! over. `entry` starts it, `lifecycle` decides what happens, and `driver` carries that out through
//! `prepare`, `process`, `readiness` and `on_exit`, which report back with events. Callers in other
//! processes use `client` and `protocol`.
//!
//! Everything runs on one thread, so state is in `RefCell`s, and none is borrowed across an await.

mod bytes;
mod client;
mod cpu;
mod driver;
mod entry;
mod environment;
mod file_watch;
mod idle;
mod lifecycle;
mod live_task;
mod membership;
mod on_exit;
mod periodic;
mod prepare;
mod process;
mod protocol;
pub mod python;
mod queue;
mod readiness;
mod run_config;
mod server;
mod shutdown;

pub use bytes::Bytes;
pub use client::{
    CAN_KEEP, Follower, HeldSize, PendingLook, ask, ask_to_leave, cpu_baseline, current, hold_size,
    launch, look, secrets, stay_attached, stop_keeper, unsaved_record,
};
pub use entry::main;
pub use environment::{Environment, Variables, own_path, project_bins};
pub use on_exit::{WAKE_DELAY, codex_arguments};
pub use process::{drain::running as running_drains, end_survivors, stop_without_keeper};
pub use protocol::{Dependency, Interest, Launch, Reply, Request, RunConfig, Starter};
pub use run_config::{QueueConfig, TaskPorts};
