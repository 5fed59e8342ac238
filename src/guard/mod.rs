//! The guard: checks a project's services after an agent's edits, and knows whom to tell of a fault.
//!
//! Hooks only report what their agent did, and ask for a search for changed files. A detached worker
//! (`supervisor/guard_worker.rs`) searches and checks. They meet in the project's `state`:
//!
//! - `authors` says which agent made a change;
//! - `faults` holds what the checks found, whom it concerns, and who has heard of it;
//! - `project` is the state on disk, with the project's files and services;
//! - `session` remembers in which projects a conversation has made edits.

mod authors;
mod faults;
mod project;
mod session;
mod state;

pub use authors::{Action, Agent, Change};
pub use faults::{Alert, Occasion};
pub use project::GuardedProject;
pub use session::EditedProjects;
