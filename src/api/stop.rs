//! `task_stop`: ends a task's processes, and returns when they are gone.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Place, filled},
    task::Cleanup,
};
use crate::{
    error::{Error, Result, excerpt},
    task::{Name, Signal},
};

const MAX_HINT_CHARS: usize = 1000;

/// Stops one task, or all of a project's.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Stop {
    /// Task name
    pub name: Option<String>,
    /// Stop all of the project's tasks instead
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub all: bool,
    /// First signal (default TERM; KILL follows after 5 s)
    #[arg(long)]
    pub signal: Option<String>,
    /// Also forget it and delete its logs
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub purge: bool,
    /// It is part of a `down`, and so must not stop what another checkout has started on a host.
    #[arg(skip)]
    #[schemars(skip)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) only_own: bool,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Stop`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Stopped {
    /// Whether there was anything to stop.
    pub status: StopStatus,
    /// The task, if one was named.
    pub name: Option<String>,
    /// With `all` or a group, the tasks that were stopped, in that order.
    pub names: Option<Vec<String>>,
    /// It took SIGKILL.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub forced: bool,
    /// What became of the processes.
    #[serde(flatten)]
    pub cleanup: Cleanup,
    /// What may still be running, and why.
    pub hint: Option<String>,
}

/// What a stop did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopStatus {
    /// It was alive, and is gone.
    Stopped,
    /// Nothing was alive.
    AlreadyStopped,
}

impl Stopped {
    /// Adds a sentence to the hint, unless that has it already.
    pub(crate) fn add_hint(&mut self, sentence: String) {
        self.hint = Some(match self.hint.take() {
            Some(hint) if hint.contains(&sentence) => hint,
            Some(hint) => excerpt(&format!("{hint} {sentence}"), MAX_HINT_CHARS),
            None => sentence,
        });
    }
}

impl Stop {
    /// A request to stop the task `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// The task's name, or `None` for all.
    pub(crate) fn name_or_all(&self) -> Result<Option<&str>> {
        match (filled(&self.name), self.all) {
            (None, false) => {
                Err(Error::invalid("give the name of a task, or all for every task of the project"))
            }
            (Some(_), true) => Err(Error::invalid("give either name or all, not both")),
            (name, _) => Ok(name),
        }
    }

    /// Only a stop that names a task may end that of another checkout.
    pub(crate) fn keeps_to_own_tasks(&self) -> bool {
        self.all || self.only_own
    }

    pub(crate) fn signal(&self) -> Result<Option<Signal>> {
        filled(&self.signal).map(str::parse).transpose()
    }

    /// The answer that says that the tasks in `stopped` were alive and are gone.
    pub(crate) fn answer(&self, stopped: &[Name]) -> Stopped {
        Stopped {
            status: if stopped.is_empty() {
                StopStatus::AlreadyStopped
            } else {
                StopStatus::Stopped
            },
            name: filled(&self.name).map(Into::into),
            names: self.all.then(|| stopped.iter().map(Name::to_string).collect()),
            forced: false,
            cleanup: Cleanup::default(),
            hint: None,
        }
    }
}
