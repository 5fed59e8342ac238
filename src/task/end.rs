//! How a run ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Exit, Name, Reason, State, StoredReason, SweepReport, exit::Outcome};

/// All that is known of how one run ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// `completed`, `failed`, `stopped`, `timed_out` or `lost`.
    pub state: State,
    /// Absent when no process was started, or nobody saw it end. Never invented.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
    #[serde(flatten, with = "StoredReason")]
    pub reason: Option<Reason>,
    /// It took SIGKILL to end the tree.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forced: bool,
    /// Even SIGKILL left some process alive, which `reason` names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_incomplete: bool,
    #[serde(default, skip_serializing_if = "SweepReport::is_empty")]
    pub processes: SweepReport,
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
    pub fn because(state: State, reason: Reason) -> Self {
        Self { reason: Some(reason), ..Self::bare(state) }
    }

    /// The end of a command that nobody asked to end.
    pub fn natural(exit: Exit) -> Self {
        let state = if exit.is_success() { State::Completed } else { State::Failed };
        let reason = exit.shell_signal().map(Reason::ShellSignal);
        Self { exit: Some(exit), reason, ..Self::bare(state) }
    }

    pub fn outcome(&self) -> Outcome {
        let cause = match &self.reason {
            Some(Reason::StopIncomplete { stopped_for, .. }) => stopped_for.as_deref(),
            reason => reason.as_ref(),
        };
        let passed_memory_limit = matches!(cause, Some(Reason::MemoryLimit { .. }));
        let has_run = matches!(cause, Some(Reason::DaemonEnded | Reason::HealthCheckFailed { .. }));
        let is_exit_unseen = has_run && self.exit.is_none();
        Outcome { state: self.state, exit: self.exit, passed_memory_limit, is_exit_unseen }
    }

    pub fn bare(state: State) -> Self {
        Self {
            state,
            exit: None,
            reason: None,
            forced: false,
            is_incomplete: false,
            processes: SweepReport::default(),
            stop_fault: None,
            is_replaced: false,
            blocked_by: None,
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcome().fmt(f)
    }
}
