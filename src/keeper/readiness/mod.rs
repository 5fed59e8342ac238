//! Finding out whether a run is ready, and whether it stays healthy.
//!
//! `observer` makes each readiness check, at the times that `schedule` gives. Its evidence is the
//! run's listeners (`endpoints`), its `output`, how long it has been `quiet`, and the declared
//! `conditions`.
//!
//! Each `endpoint` is judged by the `purpose` that the output (`mention`) or its `owner` gives it,
//! and by the `content` of its answer to a `request`.

mod conditions;
mod content;
mod debugging;
mod declared_port;
mod endpoint;
mod endpoints;
mod health;
mod mention;
mod monitor;
mod observer;
mod output;
mod owner;
mod purpose;
mod quiet;
mod request;
mod schedule;
mod served;
mod silent;
mod target;

pub use declared_port::DeclaredPort;
pub use health::guard;
pub use monitor::Monitor;
pub use observer::observe;
