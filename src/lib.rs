//! A supervisor of named, idempotent tasks for coding agents.
#![allow(dead_code, unused_imports)]

mod config;

mod diagnose;

mod error;

mod http;

mod logs;

mod os;

mod setup;

mod task;

mod watch;
