//! How a run ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Name, Signal, State};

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

    /// What a code of 128 + n may mean.
    pub fn explanation(self) -> Option<String> {
        let code = self.code().filter(|code| (129..160).contains(code))?;
        Some(format!("a shell gives this code for death by {}", Signal::from_number(code - 128)?))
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

/// The outcome of one run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// `completed`, `failed`, `stopped`, `timed_out` or `lost`.
    pub state: State,
    /// Absent when no process was started, or nobody saw it end. Never invented.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// It took SIGKILL to end the tree.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forced: bool,
    /// Even that left some process alive, which `reason` names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_incomplete: bool,
    /// How its `stop_command` failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_fault: Option<String>,
    /// It was stopped to make way for the next run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replaced: bool,
    /// The dependency whose failure kept the run from starting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<Name>,
}

impl End {
    /// An end with no exit status.
    pub fn because(state: State, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::bare(state) }
    }

    /// The end of a command that nobody asked to end.
    pub fn natural(exit: Exit) -> Self {
        let state = if exit.is_success() { State::Completed } else { State::Failed };
        Self { exit: Some(exit), ..Self::bare(state) }
    }

    fn bare(state: State) -> Self {
        Self {
            state,
            exit: None,
            reason: None,
            forced: false,
            is_incomplete: false,
            stop_fault: None,
            is_replaced: false,
            blocked_by: None,
        }
    }
}

/// Only the state and the code: safe to show where a task's own text must not appear.
impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.state, self.exit) {
            (State::Lost, _) => f.write_str("was lost"),
            (State::Stopped, _) => f.write_str("was stopped"),
            (State::TimedOut, _) => f.write_str("timed out"),
            (state, Some(exit)) => write!(f, "{state} with {exit}"),
            (State::Failed, None) => f.write_str("could not start"),
            (state, None) => write!(f, "{state}"),
        }
    }
}
