//! `task_stop`: ends a task's whole tree, and returns when it is gone.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Operation, Perform, Place, filled, lookup::Found, stopper::Stopper};
use crate::{
    error::{Error, ErrorCode, Result},
    store::TaskDir,
    task::{Name, Reason, Signal},
};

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
    /// With `all`, the tasks that were stopped, in that order.
    pub names: Option<Vec<String>>,
    /// It took SIGKILL.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub forced: bool,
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

impl Stop {
    /// A request to stop the task `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// The task's name, or `None` for all.
    pub(crate) fn target(&self) -> Result<Option<&str>> {
        match (filled(&self.name), self.all) {
            (None, false) => {
                Err(Error::invalid("give the name of a task, or all for every task of the project"))
            }
            (Some(_), true) => Err(Error::invalid("give either name or all, not both")),
            (name, _) => Ok(name),
        }
    }

    pub(crate) fn signal(&self) -> Result<Option<Signal>> {
        filled(&self.signal).map(str::parse).transpose()
    }
}

impl Operation for Stop {
    type Answer = Stopped;
}

impl Perform for Stop {
    const TOOL: &str = "task_stop";

    fn place(&self) -> &Place {
        &self.place
    }

    fn writes(&self) -> bool {
        true
    }

    async fn perform(self, call: &Call) -> Result<Stopped> {
        let mut stopper = Stopper::new(call, Reason::StopRequested, self.signal()?);
        stopper.purges = self.purge;
        let name = self.target()?;
        let dirs = match name {
            None => {
                call.state().mark_down();
                call.task_dirs()?
            }
            Some(name) => task_dir_of(call, name, self.purge).await?.into_iter().collect(),
        };
        stopper.stop(dirs).await?;
        Ok(Stopped {
            status: if stopper.stopped.is_empty() {
                StopStatus::AlreadyStopped
            } else {
                StopStatus::Stopped
            },
            name: name.map(Into::into),
            names: self.all.then(|| stopper.stopped.iter().map(Name::to_string).collect()),
            forced: stopper.forced,
            hint: stopper.hint(),
        })
    }
}

async fn task_dir_of(call: &Call, name: &str, purges: bool) -> Result<Option<TaskDir>> {
    match call.find(name).await {
        Ok(Found::Started(dir, _)) => Ok(Some(dir)),
        Ok(Found::Declared(..)) => Ok(None),
        // Purging is the way out of a record that cannot be read.
        Err(error) if error.code == ErrorCode::Internal => {
            let dir = call.task_dir_for_start(&name.parse()?);
            if purges || dir.read_later_version().is_some() { Ok(Some(dir)) } else { Err(error) }
        }
        Err(error) => Err(error),
    }
}
