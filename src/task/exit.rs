//! Exit statuses.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Signal, State};
use crate::os::Reaped;

/// What the system reported when a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(Signal),
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }

    pub fn code(self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(code),
            Self::Signal(_) => None,
        }
    }

    pub fn signal(self) -> Option<Signal> {
        match self {
            Self::Code(_) => None,
            Self::Signal(signal) => Some(signal),
        }
    }

    /// The signal that a code of 128 + n stands for, if a shell gave that code.
    pub fn shell_signal(self) -> Option<Signal> {
        Signal::from_number(self.code().filter(|code| (129..160).contains(code))? - 128)
    }
}

impl From<Reaped> for Exit {
    fn from(reaped: Reaped) -> Self {
        match reaped {
            Reaped::Code(code) => Self::Code(code),
            Reaped::Signal(number) => Self::Signal(Signal::reported(number)),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

/// The state and exit status of an ended run. It holds no text of the task's own, so it is safe
/// to show anywhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub state: State,
    pub exit: Option<Exit>,
    /// It was ended for that, so its exit status says nothing of the cause.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub passed_memory_limit: bool,
    /// It has no exit status although it ran, since the system told that to another process.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_exit_unseen: bool,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.state, self.exit) {
            _ if self.passed_memory_limit => f.write_str("passed its memory_limit"),
            (State::Lost, _) => f.write_str("was lost"),
            (State::Stopped, _) => f.write_str("was stopped"),
            (State::TimedOut, _) => f.write_str("timed out"),
            (state, Some(exit)) => write!(f, "{state} with {exit}"),
            _ if self.is_exit_unseen => f.write_str("ended with an unknown exit status"),
            (State::Failed, None) => f.write_str("could not start"),
            (state, None) => write!(f, "{state}"),
        }
    }
}
