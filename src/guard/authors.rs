//! Which agent changed a file.

use std::{collections::VecDeque, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{check::has_extension, task::Timestamp};

const MAX_CALLS: usize = 300;
/// A client takes a moment to start its hook, and the times of files lag the clock.
const SLACK: Duration = Duration::from_millis(500);
/// How long a command is taken to have run when nothing tells its start.
const ASSUMED_DURATION: Duration = Duration::from_secs(5);

/// A conversation, or one of its subagents.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Agent {
    pub session: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
}

/// What an agent has just done.
pub enum Action {
    /// It was started, or given a prompt. What has changed until now is not its work.
    BeganTurn,
    /// It used a tool that changes no file, or an edit has failed.
    ChangedNothing,
    /// It used a tool that changes these files and no others.
    Edited(Vec<PathBuf>),
    /// It used a tool that may change any file.
    Ran {
        /// The files that it is known to change.
        paths: Vec<PathBuf>,
        duration: Option<Duration>,
        /// The tool has shown it the answer to a check.
        has_checked: bool,
    },
    /// It is about to stop.
    Stopping,
}

/// A file or folder, and when it was changed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Change {
    pub path: PathBuf,
    pub at: Timestamp,
}

/// The latest tool calls in a project. A change is often found before the call that made it has
/// ended, so its authors are worked out when they are needed.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Calls(VecDeque<(Agent, ToolCall)>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ToolCall {
    Edit(Change),
    Command {
        began: Timestamp,
        ended: Timestamp,
    },
    /// The start of a turn, before which none of its commands began.
    Turn(Timestamp),
}

impl Change {
    /// Whether it is of a file that apps write, or that only people read.
    pub fn is_of_data(&self) -> bool {
        self.is_of_prose() || has_extension(&self.path, &["json", "jsonl", "csv"])
    }

    pub fn is_of_prose(&self) -> bool {
        has_extension(&self.path, &["md", "txt", "rst"])
    }
}

impl Agent {
    /// A conversation answers for the edits of its subagents.
    pub fn answers_for(&self, author: &Agent) -> bool {
        self == author || (self.subagent.is_none() && self.session == author.session)
    }
}

impl Action {
    pub fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Edited(paths) | Self::Ran { paths, .. } => paths,
            Self::BeganTurn | Self::ChangedNothing | Self::Stopping => &[],
        }
    }
}

impl Calls {
    pub fn add_edit(&mut self, agent: &Agent, change: Change) {
        self.add(agent, ToolCall::Edit(change));
    }

    pub fn add_turn(&mut self, agent: &Agent) {
        self.add(agent, ToolCall::Turn(Timestamp::now()));
    }

    pub fn add_command(&mut self, agent: &Agent, duration: Option<Duration>) {
        let (began, ended) = (self.start_of_command(agent, duration), Timestamp::now());
        self.add(agent, ToolCall::Command { began, ended });
    }

    /// The earliest time at which the command that `agent` has just run may have begun.
    pub fn start_of_command(&self, agent: &Agent, duration: Option<Duration>) -> Timestamp {
        let end_of_last = self.0.iter().rev().find_map(|(author, call)| match call {
            ToolCall::Command { ended, .. } | ToolCall::Turn(ended) if author == agent => {
                Some(*ended)
            }
            _ => None,
        });
        let now = Timestamp::now();
        match (duration, end_of_last) {
            (Some(duration), _) => now.minus(duration.saturating_add(SLACK)),
            // A file's time may be a tick of the kernel's clock behind.
            (None, Some(ended)) => ended.minus(Duration::from_millis(10)),
            (None, None) => now.minus(ASSUMED_DURATION),
        }
    }

    pub fn start_of_first_command(&self) -> Option<Timestamp> {
        self.0.iter().find_map(|(_, call)| match call {
            ToolCall::Command { began, .. } => Some(*began),
            ToolCall::Edit(_) | ToolCall::Turn(_) => None,
        })
    }

    /// The agent whose edit tool made `change`, or else those who were running a command then.
    pub fn authors(&self, change: &Change) -> Vec<&Agent> {
        let whose = |matches: &dyn Fn(&ToolCall) -> bool| -> Vec<&Agent> {
            self.0.iter().filter(|(_, call)| matches(call)).map(|(agent, _)| agent).collect()
        };
        let editors = whose(&|call| matches!(call, ToolCall::Edit(edit) if edit == change));
        if !editors.is_empty() {
            return editors;
        }
        whose(&|call| match *call {
            ToolCall::Command { began, ended } => (began..=ended).contains(&change.at),
            ToolCall::Edit(_) | ToolCall::Turn(_) => false,
        })
    }

    pub fn is_work_of(&self, agent: &Agent, change: &Change) -> bool {
        self.authors(change).into_iter().any(|author| agent.answers_for(author))
    }

    fn add(&mut self, agent: &Agent, call: ToolCall) {
        self.0.push_back((agent.clone(), call));
        self.0.drain(..self.0.len().saturating_sub(MAX_CALLS));
    }
}
