//! taskward through its binary, with real processes. One program, so that it is linked once.
#![allow(clippy::unwrap_used)]

mod support;

mod access;
mod bad_input;
mod chaos;
mod check;
mod cli;
mod compatibility;
mod debugging;
mod dependencies;
mod docs;
mod ensure;
mod environment;
mod excerpts;
mod guard;
mod healing;
mod hook;
mod jobs;
mod layers;
mod listeners;
mod logs;
mod memory_limit;
mod one_off;
mod ownership;
mod policy;
mod ports;
mod projects;
mod protocol;
mod proxy;
mod queues;
mod readiness;
mod reload;
mod remote;
mod restart;
mod resume;
mod secrets;
mod stalls;
mod stop;
mod survival;
mod task_file;
mod terminal;
mod terminal_path;
mod usage;
mod versions;
mod watch;
