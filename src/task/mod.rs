//! The vocabulary that every other module speaks: names, definitions, states and ends.

mod end;
mod name;
mod overlay;
mod signal;
mod spec;
mod state;
mod time;

pub use end::{End, Exit};
pub use name::Name;
pub use overlay::Overlay;
pub use signal::Signal;
pub use spec::{
    Command, EnvValue, Kind, Port, PortChoice, Restart, Spec, check_env, compile_pattern,
};
pub use state::State;
pub use time::{Span, Timestamp};
