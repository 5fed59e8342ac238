//! A task as callers see it.

use std::{collections::BTreeMap, ops::Not, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, definition};
use crate::{
    error::excerpt,
    store::{EndedRun, Record},
    task::{Exit, Kind, Name, Reason, Spec, State, Timestamp},
};

/// A script given as a command would otherwise come back with every answer.
const LONGEST_COMMAND: usize = 1000;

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
    /// The TCP ports that it listens on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<u16>,
    /// RFC 3339, UTC.
    pub started_at: Option<String>,
    /// RFC 3339, UTC.
    pub ended_at: Option<String>,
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
}

impl Task {
    pub(crate) fn of(call: &Call, record: &Record) -> Self {
        let alive = record.is_alive();
        let ending = record.ended_run(record.run).filter(|_| !alive);
        let past = ending.map(PastRun::from);
        let (exit_code, signal, ended_at) =
            past.map(|it| (it.exit_code, it.signal, it.ended_at)).unwrap_or_default();
        Self {
            alive,
            uptime_secs: if alive {
                Timestamp::now().since(record.started_at).as_secs()
            } else {
                0
            },
            state: record.state,
            pid: record.process.as_ref().map(|it| it.pid).or_else(|| ending?.pid),
            run: Some(record.run),
            exit_code,
            signal,
            reason: record.reason.as_ref().map(Reason::to_string),
            reason_code: record.reason.as_ref().map(|it| it.code().into()),
            waiting_for: record.waiting_for.clone().filter(|_| record.state == State::Starting),
            url: record.url.clone(),
            ports: record.ports.clone(),
            started_at: Some(record.started_at.to_string()),
            ended_at,
            restarts: Some(record.restarts).filter(|&count| count > 0),
            stale: definition::is_stale(call, record),
            ..Self::declared(call, &record.project, &record.name, record.spec())
        }
    }

    pub(crate) fn declared(call: &Call, project: &Path, name: &Name, spec: &Spec) -> Self {
        Self {
            name: name.to_string(),
            command: excerpt(&spec.command.to_string(), LONGEST_COMMAND),
            cwd: spec.cwd.to_string_lossy().into_owned(),
            alive: false,
            uptime_secs: 0,
            state: State::Declared,
            kind: spec.kind,
            description: spec.description.as_deref().map(|text| excerpt(text, 200)),
            pid: None,
            run: None,
            exit_code: None,
            signal: None,
            reason: None,
            reason_code: None,
            waiting_for: None,
            url: None,
            ports: Vec::new(),
            started_at: None,
            ended_at: None,
            restarts: None,
            stale: false,
            project: (project != call.own_project).then(|| project.to_string_lossy().into_owned()),
            host: spec.host.clone(),
        }
    }
}

impl From<&EndedRun> for PastRun {
    fn from(ending: &EndedRun) -> Self {
        Self {
            run: ending.run,
            state: ending.end.state,
            exit_code: ending.end.exit.and_then(Exit::code),
            signal: ending.end.exit.and_then(Exit::signal).map(String::from),
            reason: ending.end.reason.as_ref().map(Reason::to_string),
            reason_code: ending.end.reason.as_ref().map(|it| it.code().into()),
            ended_at: ending.ended_at.map(String::from),
        }
    }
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
