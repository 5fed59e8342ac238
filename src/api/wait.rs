//! `task_wait`: for a task's end, its readiness, a pattern in its output, or quiet.

use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Place, filled},
    task::Task,
};
use crate::{
    error::{Error, Result},
    task::compile_pattern,
};

/// How long a task must print nothing to count as quiet.
pub const QUIET: Duration = Duration::from_secs(1);

/// Waits for something to happen to a task. Every wait also ends when the task does.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Wait {
    /// Task name
    pub name: String,
    /// What to wait for (default exit; match if pattern is given). quiet is 1 s without output
    #[arg(long)]
    pub until: Option<Until>,
    /// Regex that a line of output must match
    #[arg(long, value_name = "REGEX")]
    pub pattern: Option<String>,
    /// Consider only output after this cursor
    #[arg(long)]
    pub cursor: Option<String>,
    /// Longest wait (default 25, 0 to 3600)
    #[arg(long, value_name = "SECS")]
    pub wait_secs: Option<f64>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// What a wait is for.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Until {
    /// The end of the run.
    Exit,
    /// The state `ready`.
    Ready,
    /// A line that matches the pattern.
    Match,
    /// A second without output.
    Quiet,
}

/// The answer to [`Wait`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Waited {
    /// What ended the wait.
    pub outcome: Outcome,
    /// The task afterwards.
    pub task: Task,
    /// The line that matched, or else the last lines.
    pub output: String,
    /// Reads or waits on from here.
    pub cursor: String,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

/// What ended a wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The run ended.
    Exited,
    /// The task is ready.
    Ready,
    /// A line matched.
    Matched,
    /// The task fell quiet.
    Quiet,
    /// The time ran out, and the task goes on.
    Timeout,
}

impl Wait {
    /// A wait for the end of the task `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(crate) fn until(&self) -> Until {
        let has_pattern = filled(&self.pattern).is_some();
        self.until.unwrap_or(if has_pattern { Until::Match } else { Until::Exit })
    }

    pub(crate) fn pattern(&self) -> Result<Option<Regex>> {
        match (self.until(), filled(&self.pattern)) {
            (Until::Match, Some(pattern)) => compile_pattern("pattern", pattern).map(Some),
            (Until::Match, None) => {
                Err(Error::invalid("until \"match\" needs a pattern; give one"))
            }
            (_, Some(_)) => {
                Err(Error::invalid("a pattern is only for until \"match\"; drop one of them"))
            }
            (_, None) => Ok(None),
        }
    }
}
