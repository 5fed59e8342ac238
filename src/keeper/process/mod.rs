//! A run's processes: starting them, their input and output, reaping them and ending them.

mod input;
mod reaper;
mod run;
mod sweep;

pub use reaper::Reaper;
pub use run::Run;
pub use sweep::{end_all, sweep};
