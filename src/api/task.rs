//! A task as callers see it.

use std::{collections::BTreeMap, ops::Not, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    store::EndedRun,
    task::{Exit, Kind, Name, Reason, State, SweepReport},
};

/// A named command in a project, at one moment.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Task {
    /// Unique within its project.
    pub name: String,
    /// As shell text, cut at 1,000 characters.
    pub command: String,
    /// The working directory.
    pub cwd: String,
    /// Whether a run is under way.
    pub alive: bool,
    /// 0 unless it is alive.
    pub uptime_secs: u64,
    /// Where it is in its life.
    pub state: State,
    /// Stands for the state `queued` in a message to another machine, which may not know that.
    #[serde(default, skip_serializing_if = "Not::not")]
    #[schemars(skip)]
    pub(crate) is_queued: bool,
    /// Whether it is meant to stay up or to end.
    pub kind: Kind,
    /// From the task file.
    pub description: Option<String>,
    /// The command's process, of the current or last run.
    pub pid: Option<u32>,
    /// The number of the current or last run, from 1.
    pub run: Option<u32>,
    /// Only ever one that the system reported.
    pub exit_code: Option<i32>,
    /// The signal that ended it, such as `SIGKILL`.
    pub signal: Option<String>,
    /// Why it is in its state.
    pub reason: Option<String>,
    /// A stable word for `reason`.
    pub reason_code: Option<String>,
    /// What stands between it and a verdict.
    pub waiting_for: Option<String>,
    /// A URL that has answered.
    pub url: Option<String>,
    /// `url` by a name that stays the same, while the proxy runs.
    pub named_url: Option<String>,
    /// Every URL that has answered, if there is one beside `url`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// The TCP ports that it listens on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<u16>,
    /// RFC 3339, UTC.
    pub started_at: Option<String>,
    /// RFC 3339, UTC.
    pub ended_at: Option<String>,
    /// How long its last run took, once that has ended.
    pub duration_secs: Option<f64>,
    /// What became of its processes at its end.
    #[serde(flatten)]
    pub cleanup: Cleanup,
    /// Its automatic restarts since a caller last started it.
    pub restarts: Option<u32>,
    /// Its definition has changed since it started.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub stale: bool,
    /// Its project, when that is not the caller's own.
    pub project: Option<String>,
    /// Its host, when that is not this machine.
    pub host: Option<String>,
}

impl Task {
    /// The form that every version can read, for another machine or a file.
    pub(crate) fn for_any_version(self) -> Self {
        match self.state {
            State::Queued => Self { state: State::Starting, is_queued: true, ..self },
            _ => self,
        }
    }

    /// Undoes [`Task::for_any_version`].
    pub(crate) fn restore_state(&mut self) {
        if std::mem::take(&mut self.is_queued) {
            self.state = State::Queued;
        }
    }
}

/// How an earlier run ended.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PastRun {
    /// Its number.
    pub run: u32,
    /// `completed`, `failed`, `stopped`, `timed_out` or `lost`.
    pub state: State,
    /// Only ever one that the system reported.
    pub exit_code: Option<i32>,
    /// The signal that ended it.
    pub signal: Option<String>,
    /// Why it ended.
    pub reason: Option<String>,
    /// A stable word for `reason`.
    pub reason_code: Option<String>,
    /// RFC 3339, UTC.
    pub ended_at: Option<String>,
    /// What became of its processes at its end.
    #[serde(flatten)]
    pub cleanup: Cleanup,
}

/// The processes that the end of a run names, each as `name (pid N)`. A long list ends in `N more`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Cleanup {
    /// They had detached, or had outlived the command, and were ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub swept: Vec<String>,
    /// They outlasted `stop_timeout`, and were killed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_out: Vec<String>,
    /// They serve others too, and were left running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<String>,
}

impl Cleanup {
    pub(crate) fn of(report: &SweepReport) -> Self {
        Self {
            swept: report.swept.entries(),
            held_out: report.held_out.entries(),
            released: report.released.entries(),
        }
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.swept.extend(other.swept);
        self.held_out.extend(other.held_out);
        self.released.extend(other.released);
    }
}

impl From<&EndedRun> for PastRun {
    fn from(ended: &EndedRun) -> Self {
        Self {
            run: ended.run,
            state: ended.end.state,
            exit_code: ended.end.exit.and_then(Exit::code),
            signal: ended.end.exit.and_then(Exit::signal).map(String::from),
            reason: ended.end.reason.as_ref().map(Reason::to_string),
            reason_code: ended.end.reason.as_ref().map(|it| it.code().into()),
            ended_at: ended.ended_at.map(String::from),
            cleanup: Cleanup::of(&ended.end.processes),
        }
    }
}

/// The part of a [`Task`] that identifies its run.
#[derive(Deserialize)]
pub struct StartedRun {
    pub name: Name,
    pub run: u32,
    /// Absent for the caller's own.
    pub project: Option<PathBuf>,
    pub host: Option<String>,
}

/// Explains those states among `tasks` that are easy to misread.
pub fn legend<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> BTreeMap<String, String> {
    let explain = |task: &Task| {
        let meaning = match task.state {
            State::Running if task.kind == Kind::Service => {
                "alive, with no sign that it serves anything"
            }
            State::Unhealthy => "alive, but failing its checks",
            State::Backoff => "ended, and waiting to be restarted",
            State::Completed if task.kind == Kind::Service => "exited with 0, and is not running",
            State::Lost => {
                "gone without an exit status, which does not mean that it failed; its output remains"
            }
            _ => return None,
        };
        Some((task.state.to_string(), meaning.to_owned()))
    };
    tasks.into_iter().filter_map(explain).collect()
}
