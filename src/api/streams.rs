//! What the supervisor's two streams are made of: a task's output, and the list of tasks.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    logs::{LogPage, Logs},
    task::Task,
};
use crate::task::{State, Timestamp};

/// One step through a task's output. Unlike [`Logs`], it has no budget unless it gives `max_bytes`,
/// and its `tail` may be any number.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ReadOutput {
    pub logs: Logs,
    pub form: OutputForm,
    /// Without a cursor: begin with the first run that started at or after this time, if any did.
    pub since: Option<Timestamp>,
    /// Wait until the task or its output has changed from this.
    pub after: Option<Seen>,
    /// The first run whose end the reader may have missed.
    pub first_run: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputForm {
    /// Cleaned lines, with repeats folded.
    #[default]
    Plain,
    /// The same, with colours as SGR sequences.
    Coloured,
    /// For a pane that shows the latest lines of all runs: coloured and not folded. A reader that
    /// has fallen behind is taken to the end.
    Pane,
    /// For a terminal: the recent lines or a repaint of the screen, then the bytes as the task writes
    /// them. Queries are left out, since the keeper answers them.
    Raw,
}

/// How a task stood when all of its output had been read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    pub revision: u64,
    pub state: State,
    pub log_end: u64,
}

/// The answer to [`ReadOutput`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Batch {
    /// The cursor, and what there is to say about the lines. It holds no text of its own.
    pub page: LogPage,
    pub lines: Vec<Line>,
    /// For a pane: how many of the lines that it holds are to go before `lines` are added.
    #[serde(default)]
    pub redrawn: Redrawn,
    /// For a pane: the rows of a program that uses the whole screen, to show in place of the lines.
    pub screen: Option<Vec<String>>,
    /// In place of `lines`, in the raw form.
    pub bytes: Vec<u8>,
    /// The task at the end of each run from `first_run` on, then as it is now. Empty while more
    /// output follows, since that came before.
    pub states: Vec<Task>,
    /// Absent while more output follows.
    pub seen: Option<Seen>,
}

/// How many of the latest lines of each stream the task has drawn over or erased.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Redrawn {
    pub stdout: usize,
    pub stderr: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Line {
    pub text: String,
    pub is_stderr: bool,
    pub at: Timestamp,
    /// Absent if the task's history no longer has the run, or its host does not say.
    pub run: Option<u32>,
}

/// The tasks that a caller may see, at one moment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Overview {
    /// In the order of their paths.
    pub projects: Vec<ProjectTasks>,
    /// What is missing, and why.
    pub hint: Option<String>,
}

/// One task for each name in a project: the one that a call means by that name.
#[derive(Debug, Clone, PartialEq)]
pub struct ProjectTasks {
    pub path: PathBuf,
    pub config_error: Option<String>,
    /// In the order of the task file.
    pub declared: Vec<Task>,
    /// The live ones by name, then the ended ones, latest first.
    pub inline: Vec<Task>,
}
