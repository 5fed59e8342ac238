//! `task_run`: a job, which is a task that is meant to end.

use std::{collections::BTreeMap, ops::Not, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Place, filled},
    ensure::{EnsureStatus, validate},
    task::Task,
};
use crate::{
    error::{Error, Result},
    task::{Kind, Name, Overlay, Span, Spec},
};

/// Starts a job, and waits briefly in case it ends at once.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Run {
    /// Shell command. Omit to run the job of that name in tasks.toml
    #[arg(skip)]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub command: String,
    /// More arguments for a declared job. Only the command line and the library offer them.
    #[arg(skip)]
    #[schemars(skip)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    /// Task name (generated if omitted)
    #[arg(long)]
    pub name: Option<String>,
    /// Extra environment variables
    #[arg(skip)]
    pub env: Option<BTreeMap<String, String>>,
    /// Run it with this task's directory, variables and ports
    #[arg(long, value_name = "TASK")]
    pub env_of: Option<String>,
    /// End it after this long (default never)
    #[arg(long, value_name = "SECS")]
    pub timeout_secs: Option<f64>,
    /// Wait for a slot in this queue, shared by all projects
    #[arg(long, value_name = "NAME")]
    pub queue: Option<String>,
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

    /// The job of the task file that it asks for, if it has a name and no command.
    pub(crate) fn declared_job(&self) -> Option<&str> {
        filled(&self.name).filter(|_| self.command.is_empty())
    }

    /// The entry of the task file that it needs, if any.
    pub(crate) fn entry(&self) -> Option<&str> {
        self.declared_job().or(filled(&self.env_of))
    }

    pub(crate) fn no_command() -> Error {
        Error::invalid("the command is missing; give one, or the name of a job in the task file")
    }

    /// How it departs from `entry`, the declared job that it names.
    pub(crate) fn overlay(&self, entry: &Spec) -> Result<Overlay> {
        if self.sudo || filled(&self.env_of).is_some() {
            return Err(Error::invalid(
                "a declared job takes neither sudo nor env_of; give a command",
            ));
        }
        let has_arguments = !self.arguments.is_empty();
        let given = Overlay {
            command: has_arguments
                .then(|| entry.command.with_arguments(&self.arguments))
                .transpose()?,
            env: self.env.clone(),
            pty: self.pty.then_some(true),
            ..Overlay::default()
        };
        validate(&given).map(|()| given)
    }

    pub(crate) fn queue(&self) -> Result<Option<Name>> {
        let fault = |error: Error| Error::invalid(format!("queue is named as a task is: {error}"));
        filled(&self.queue).map(|name| name.parse().map_err(fault)).transpose()
    }

    pub(crate) fn timeout(&self) -> Result<Option<Span>> {
        let timeout = self.timeout_secs.filter(|&secs| secs != 0.0).map(|secs| {
            let fault = || {
                Error::invalid(format!(
                    "timeout_secs is {secs}; give a number of seconds, or 0 for no limit"
                ))
            };
            Span::from_secs_f64(secs).ok_or_else(fault)
        });
        timeout.transpose()
    }

    /// The definition of a job that is not declared, in `directory`.
    pub(crate) fn spec(&self, directory: &Path) -> Result<Spec> {
        if self.command.is_empty() {
            return Err(Self::no_command());
        }
        if !self.arguments.is_empty() {
            return Err(Error::invalid(
                "arguments are for a declared job; add them to the command",
            ));
        }
        let given = Overlay {
            command: Some(self.command.clone()),
            env: self.env.clone(),
            ..Overlay::default()
        };
        validate(&given)?;
        let mut spec = Spec {
            kind: Kind::Job,
            cwd: directory.to_owned(),
            timeout: self.timeout()?,
            queue: self.queue()?,
            interactive: self.interactive,
            pty: self.pty,
            sudo: self.sudo,
            ..Spec::default()
        };
        given.apply(&mut spec);
        Ok(spec)
    }
}
