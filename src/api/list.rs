//! `task_list`: the project's tasks.

use std::{collections::BTreeMap, ops::Not};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{arguments::Place, task::Task};

/// A project in which jobs have run for days must not fill the caller's context.
pub const MAX_LISTED_ENDED: usize = 100;

/// Lists the project's live and declared tasks, and those that ended by themselves.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct List {
    /// Every project's tasks, and stopped ones too
    #[arg(long, short)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub all: bool,
    /// Only tasks that run, or wait to restart
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub live: bool,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

impl List {
    /// Whether `live` lets `task` through.
    pub(crate) fn admits(&self, task: &Task) -> bool {
        !self.live || task.alive || task.state.is_active()
    }
}

/// The answer to [`List`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Listing {
    /// Declared tasks in file order, then the others by project and name.
    pub tasks: Vec<Task>,
    /// The meaning of those states in this answer that are easy to misread.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub legend: BTreeMap<String, String>,
    /// What is wrong with the task file.
    pub config_error: Option<String>,
    /// What is missing from the list, and why.
    pub hint: Option<String>,
}

impl Listing {
    pub(crate) fn add_hint(&mut self, sentence: String) {
        let hints = self.hint.take().into_iter().chain([sentence]);
        self.hint = hints.reduce(|first, second| format!("{first} {second}"));
    }
}
