//! The operations on this machine's tasks, each in a file of its own.
//!
//! Nothing here holds task state: that is on disk, and in keepers. `converge` starts tasks and
//! `stopper` ends them, for every operation that does either.

mod admit;
mod converge;
mod ensure;
mod ensure_hints;
mod events;
mod input;
mod list;
mod listeners;
mod login_shell;
mod logs;
mod one_off;
mod receipt;
mod reload;
mod run;
mod run_config;
mod serving;
mod stalls;
mod status;
mod stop;
mod stopper;
mod task_ports;
mod terminal;
mod terminal_path;
mod unused_python;
mod usage;
mod wait;

pub use converge::{Converged, Convergence, Intent};
pub use ensure::{ensure, verdict};
pub use events::next_events;
pub use input::input;
pub use list::{UnsavedRecords, list, list_with_stopped};
pub use logs::{OutputReader, logs};
pub use one_off::TaskEnvironment;
pub use receipt::{EarlierAttempt, Receipt};
pub use reload::{apply_task_file, note_once, retry_failed_restarts};
pub use run::run;
pub use serving::{Serving, await_serving};
pub use status::status;
pub use stop::stop;
pub use stopper::Stopper;
pub use terminal::{Terminal, stay_attached};
pub use usage::measure_usage;
pub use wait::{ended_wait, wait};
