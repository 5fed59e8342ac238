//! Reports changes of files: a few named ones, or all that match a task's `watch` globs.
//!
//! Callbacks run on the watcher's own thread and are not debounced. Reading a file is no change,
//! and neither is a new mode, owner or link count. A `touch` is one.

mod events;
mod files;
mod folders;
mod gitignore;
mod globs;
#[cfg(test)]
mod tests;
mod times;
mod tree;
mod versions;

pub use files::FileWatcher;
pub use globs::check_glob;
pub use times::{change_time, changed_at};
pub use tree::TreeWatcher;
