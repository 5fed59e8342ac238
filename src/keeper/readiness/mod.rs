//! Finding out whether a run is ready, and whether it stays healthy.
//!
//! `observer` makes each readiness check, at the times that `schedule` gives. Its evidence is the
//! run's listeners (`endpoints`), its `output`, how long it has been `quiet`, and the declared
//! `conditions`.

mod conditions;
mod endpoints;
mod health;
mod monitor;
mod observer;
mod output;
mod quiet;
mod schedule;

pub use health::guard;
pub use monitor::Monitor;
pub use observer::observe;
