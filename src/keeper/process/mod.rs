//! A run's processes: starting them, their input and output, reaping them and ending them.

mod daemon;
pub mod drain;
mod helper;
mod input;
mod lost;
mod output;
mod reaper;
mod run;
mod stop_order;
mod sweep;
mod terminal;

pub use daemon::{Daemon, Life};
pub use lost::{stop_before_start, stop_without_keeper};
pub use reaper::Reaper;
pub use run::Run;
pub use sweep::{end_survivors, sweep};
