//! `task_status`: one task in detail.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arguments::Place,
    task::{PastRun, Task},
};

/// Shows one task, with its use of the machine, its last ends and its last lines.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Status {
    /// Task name
    pub name: String,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Status`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The task.
    pub task: Details,
    /// Its last lines.
    pub output: String,
    /// The meaning of its state, if that is easy to misread.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub legend: BTreeMap<String, String>,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

/// A task, with what only its status shows.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Details {
    /// What every answer shows of a task.
    #[serde(flatten)]
    pub summary: Task,
    /// 100 for each core that its processes keep busy.
    pub cpu_percent: Option<f64>,
    /// The sum of its processes' resident sets.
    pub memory_bytes: Option<u64>,
    /// How many processes it has.
    pub processes: Option<usize>,
    /// The newest file of its log, with the raw bytes.
    pub log_path: Option<String>,
    /// Its last ends, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRun>,
}

impl Status {
    /// A request for the status of the task `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}
