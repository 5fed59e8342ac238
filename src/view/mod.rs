//! Answers, made from a task's record and log.
//!
//! Tasks of this machine and jobs that a host's shell keeps both have a record, and so share this.

mod answers;
mod batch;
mod elsewhere;
mod missing_program;
pub mod output;
mod page;
mod redraws;
mod task;

pub use answers::{awaits_input, unfinished_job};
pub use batch::batch;
pub use elsewhere::runs_elsewhere;
pub use missing_program::missing_program;
pub use page::log_page;
