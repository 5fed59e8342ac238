//! taskward through its binary, with real processes. One program, so that it is linked once.
#![allow(clippy::unwrap_used)]

mod support;

mod access;
mod chaos;
mod check;
mod cli;
mod ensure;
mod hook;
mod jobs;
mod logs;
mod policy;
mod remote;
