//! Tells when files change: a few named ones, or all that match a task's `watch` globs.
//!
//! Callbacks run on the watcher's own thread, are not debounced, and never fire for a read.

mod files;
mod folders;
mod gitignore;
mod globs;
mod route;
#[cfg(test)]
mod tests;
mod times;
mod tree;

pub use files::FileWatcher;
pub use globs::check_glob;
pub use times::{change_time, changed_at};
pub use tree::TreeWatcher;
