//! What the dashboard and the terminal UI show of the tasks.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{check::Problem, task::Task};
use crate::{os::Meter, task::Staleness};

/// The tasks that a person may see, at one moment.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Board {
    /// Those that have anything to show, in the order of their paths.
    pub projects: Vec<BoardProject>,
    /// What is missing, and why.
    pub hint: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BoardProject {
    pub path: PathBuf,
    /// The name of its folder. Where others have the same, also its branch or the part of its path
    /// that differs, as in `shop (main)`.
    pub label: String,
    pub config_error: Option<String>,
    /// The declared ones in the order of the task file, the other live ones by name, and then the
    /// latest ended ones.
    pub tasks: Vec<BoardTask>,
    /// How many older ended tasks there are.
    pub left_out: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BoardTask {
    /// Its `uptime_secs` is 0, since that would differ each time. Count from `started_at`.
    #[serde(flatten)]
    pub task: Task,
    /// Why a check would call it broken, as far as that is known without sending it a request.
    pub problems: Vec<Problem>,
    /// Absent unless it is alive and has been measured.
    pub usage: Option<Usage>,
    /// Why it is `stale`.
    #[serde(serialize_with = "in_words")]
    pub staleness: Option<Staleness>,
    /// Why its host tells of no problems and no usage.
    pub unmeasured: Option<String>,
}

/// What a task's processes have used in the last seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// 100 for each core that they keep busy.
    pub cpu_percent: f64,
    /// The sum of their resident sets.
    pub memory_bytes: u64,
}

/// What the machine of a task measures of it for a [`Board`].
///
/// The next measurement is given the last one, so that a host keeps nothing in between.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    pub run: u32,
    pub usage: Option<Usage>,
    pub meter: Option<Meter>,
    pub known: KnownProblems,
    pub staleness: Option<Staleness>,
    /// For a task on a host: what this machine's browser found in the check that `known` names.
    #[serde(skip)]
    pub in_browser: Vec<Problem>,
}

/// A task's problems, as far as its files show them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KnownProblems {
    pub problems: Vec<Problem>,
    /// The cursor of its last check, unless it has been built again since.
    pub last_check: Option<String>,
    /// A hash of the versions of those files. While it is the same, so are the problems.
    pub basis: u64,
}

fn in_words<S: serde::Serializer>(why: &Option<Staleness>, to: S) -> Result<S::Ok, S::Error> {
    why.as_ref().map(Staleness::to_string).serialize(to)
}
