//! A task's output on disk.
