//! The states that a task is seen in.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a task is in its life.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// In the task file, not started.
    Declared,
    /// A job that waits for a slot in its queue.
    Queued,
    /// Alive, with no verdict yet.
    Starting,
    /// Alive, and its readiness evidence holds.
    Ready,
    /// Alive and settled, with no readiness evidence.
    Running,
    /// Alive, but its health check fails or it did not become ready.
    Unhealthy,
    /// Ended, and waiting to be restarted.
    Backoff,
    /// Being stopped.
    Stopping,
    /// Ended by itself with code 0.
    Completed,
    /// Ended by itself with another code or a signal, or could not start.
    Failed,
    /// Ended because it was asked to.
    Stopped,
    /// Ended by its timeout.
    TimedOut,
    /// Gone without an exit status.
    Lost,
    /// Recorded by a later version, in a form that this one cannot read.
    Unknown,
}

impl State {
    /// Whether a run is under way.
    pub fn is_alive(self) -> bool {
        matches!(
            self,
            Self::Queued
                | Self::Starting
                | Self::Ready
                | Self::Running
                | Self::Unhealthy
                | Self::Stopping
        )
    }

    /// Whether the task has a keeper: it is alive, or waits to be restarted.
    pub(crate) fn is_active(self) -> bool {
        self.is_alive() || self == Self::Backoff
    }

    /// The state's name in results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Declared => "declared",
            Self::Queued => "queued",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Running => "running",
            Self::Unhealthy => "unhealthy",
            Self::Backoff => "backoff",
            Self::Stopping => "stopping",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::TimedOut => "timed_out",
            Self::Lost => "lost",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
