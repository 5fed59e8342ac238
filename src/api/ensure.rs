//! `task_ensure`: one running task of this name, and a true verdict on it.

use std::{collections::BTreeMap, ops::Not};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Place, filled},
    task::{PastRun, Task},
};
use crate::{
    config,
    error::Result,
    task::{Command, Kind, Overlay, PortChoice, Restart, State, check_env, compile_pattern},
};

/// Starts a service unless it runs already, and waits for a verdict on it.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Ensure {
    /// Task name, such as "web"
    pub name: String,
    /// Shell command, in the foreground. Omit to use tasks.toml or the last one
    #[arg(skip)]
    pub command: Option<String>,
    /// Extra environment variables
    #[arg(skip)]
    pub env: Option<BTreeMap<String, String>>,
    /// Port it will listen on, exported as PORT; 0 picks a free one. Detected if omitted
    #[arg(long)]
    #[schemars(with = "Option<u16>")]
    pub port: Option<PortChoice>,
    /// Ready when this URL or path answers below 400
    #[arg(long, value_name = "URL")]
    pub ready_http: Option<String>,
    /// Ready when the output matches this regex
    #[arg(long, value_name = "REGEX")]
    pub ready_log: Option<String>,
    /// Ready when this command exits 0
    #[arg(long, value_name = "COMMAND")]
    pub ready_command: Option<String>,
    /// When to restart it after it ends (default never)
    #[arg(long)]
    pub restart: Option<Restart>,
    /// Run it on a terminal
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub pty: Option<bool>,
    /// Restart it even if nothing changed
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub force: bool,
    /// Leave its dependencies alone: start none, and run no job
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    #[schemars(skip)]
    pub no_deps: bool,
    /// Longest wait for a verdict (default 25, 0 to 3600)
    #[arg(long, value_name = "SECS")]
    pub wait_secs: Option<f64>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Ensure`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ensured {
    /// What the call did.
    pub status: EnsureStatus,
    /// The fields whose change made it restart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// The task afterwards.
    pub task: Task,
    /// Its last lines, unless it was already running or is ready.
    pub output: Option<String>,
    /// How the run before ended, if the task was dead or that end names processes.
    pub previous: Option<PastRun>,
    /// Reads on from here.
    pub cursor: String,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

/// What an ensure or a run did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EnsureStatus {
    /// It was not alive, and was started.
    Started,
    /// It was alive, and was left alone.
    AlreadyRunning,
    /// It was alive, and was replaced by a new run.
    Restarted,
    /// It ended or could not start.
    Failed,
}

impl Ensured {
    /// The hint, unless it only says how to wait for a verdict, which a view does by itself.
    pub(crate) fn hint_for_view(&self) -> Option<String> {
        let is_pending = matches!(self.task.state, State::Starting | State::Stopping)
            || (self.task.kind == Kind::Job && self.task.alive);
        self.hint.clone().filter(|_| !is_pending)
    }
}

impl Ensure {
    /// A request for the task `name`, as it is declared or as it last was.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The parts of the task's definition that it gives.
    pub(crate) fn overlay(&self) -> Result<Overlay> {
        let Self { command, env, port, ready_http, ready_log, ready_command, restart, pty, .. } =
            self.clone();
        let given =
            Overlay { command, env, port, ready_http, ready_log, ready_command, restart, pty };
        validate(&given).map(|()| given)
    }
}

/// Refuses what could never be run.
pub fn validate(given: &Overlay) -> Result<()> {
    for text in given.command.as_deref().into_iter().chain(filled(&given.ready_command)) {
        Command::Shell(text.into()).check()?;
    }
    given.env.iter().flatten().try_for_each(|(name, value)| check_env(name, value))?;
    filled(&given.ready_log).map(|it| compile_pattern("ready_log", it)).transpose()?;
    filled(&given.ready_http).map_or(Ok(()), |it| config::check_probe_url("ready_http", it))
}
