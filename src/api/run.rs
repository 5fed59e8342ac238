//! `task_run`: a job, which is a task that is meant to end.

use std::{collections::BTreeMap, ops::Not, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arguments::Place,
    ensure::{EnsureStatus, validate},
    task::Task,
};
use crate::{
    error::{Error, Result},
    task::{Kind, Overlay, Span, Spec},
};

/// Starts a job, and waits briefly in case it ends at once.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Run {
    /// Shell command
    #[arg(skip)]
    pub command: String,
    /// Task name (generated if omitted)
    #[arg(long)]
    pub name: Option<String>,
    /// Extra environment variables
    #[arg(skip)]
    pub env: Option<BTreeMap<String, String>>,
    /// End it after this long (default never)
    #[arg(long, value_name = "SECS")]
    pub timeout_secs: Option<f64>,
    /// Keep its stdin open for input
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub interactive: bool,
    /// Run it on a terminal, as a REPL needs
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub pty: bool,
    /// Run it as root, where the user allows that
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sudo: bool,
    /// Longest wait for its end (default 2, 0 to 3600)
    #[arg(long, value_name = "SECS")]
    pub wait_secs: Option<f64>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Run`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ran {
    /// `started` or `already_running`. How the job fared is in `task`.
    pub status: EnsureStatus,
    /// The job afterwards.
    pub task: Task,
    /// Its last lines.
    pub output: String,
    /// Reads on from here.
    pub cursor: String,
    /// What to do next, if it is still running.
    pub hint: Option<String>,
}

impl Run {
    /// A request to run the shell text `command`.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    /// The definition of the job in `directory`.
    pub(crate) fn spec(&self, directory: &Path) -> Result<Spec> {
        let given = Overlay {
            command: Some(self.command.clone()),
            env: self.env.clone(),
            ..Overlay::default()
        };
        validate(&given)?;
        let timeout = self.timeout_secs.filter(|&secs| secs != 0.0).map(|secs| {
            let fault = || {
                Error::invalid(format!(
                    "timeout_secs is {secs}; give a number of seconds, or 0 for no limit"
                ))
            };
            Span::from_secs_f64(secs).ok_or_else(fault)
        });
        let mut spec = Spec {
            kind: Kind::Job,
            cwd: directory.to_owned(),
            timeout: timeout.transpose()?,
            interactive: self.interactive,
            pty: self.pty,
            sudo: self.sudo,
            ..Spec::default()
        };
        given.apply(&mut spec);
        Ok(spec)
    }
}
