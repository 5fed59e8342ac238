//! The vocabulary that every other module uses: names, definitions, states and ends.

mod addresses;
pub mod client_variables;
mod end;
mod exit;
mod name;
mod overlay;
mod reason;
mod signal;
mod spec;
mod spec_keys;
mod staleness;
mod state;
mod sweep_report;
mod time;

pub use end::End;
pub use exit::Exit;
pub use name::Name;
pub use overlay::Overlay;
pub use reason::{Debugging, DependencyFault, Reason, StoredReason};
pub use signal::Signal;
pub use spec::{
    Command, EnvValue, Kind, Port, PortChoice, Restart, Spec, check_env, compile_pattern,
};
pub use spec_keys::SpecKeys;
pub use staleness::Staleness;
pub use state::State;
pub use sweep_report::SweepReport;
pub use time::{Span, Timestamp};
