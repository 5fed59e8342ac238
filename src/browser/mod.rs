//! Loads a page in a headless browser, and reports what went wrong in it.
//!
//! ```text
//! caller ── Unix socket ── helper ── pipe ── browser ── a context for each project ── tabs
//! ```
//!
//! `client` runs in the caller. All else runs in the helper, a detached process that keeps the
//! browser warm from one call to the next.

mod cdp;
mod client;
mod console;
mod contexts;
mod faults;
mod helper;
mod installed;
mod launch;
mod messages;
mod network;
mod observations;
mod origins;
mod report;
mod server_error;
mod settling;
mod source_maps;
mod stack;
mod tab;
mod visit;

pub use client::{load, running, warm_up};
pub use helper::main as helper_main;
pub use installed::{BROWSER_VARIABLE, Choice};
pub use messages::HELPER_ARGUMENT;
pub use report::{Fault, FaultKind, PageReport, PageRequest, Place, Unavailable};
