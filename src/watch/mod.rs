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
mod tree;

pub use files::FileWatcher;
pub use globs::check_glob;
pub use tree::TreeWatcher;
