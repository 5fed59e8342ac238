//! What the checks have found, whom each fault concerns, and who has heard of it.

use std::{collections::BTreeSet, path::Path};

use serde::{Deserialize, Serialize};

use super::authors::{Agent, Calls, Change};
use crate::{api::Problem, check::is_source, task::Timestamp};

/// When an agent can be told of a fault. Each is used once for each fault.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Working,
    Stopping,
}

/// What to tell an agent.
pub struct Alert {
    pub task: String,
    /// An existing file of the project, never a text that only the app has made up.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The app's own words.
    pub message: String,
    /// The number of further faults that this alert stands for.
    pub more: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub problem: Problem,
    /// The latest check saw it. Otherwise another fault may be hiding it.
    pub is_current: bool,
    /// What had changed since the check before the first that saw it.
    pub changes: Vec<Change>,
    /// That earlier check found nothing wrong with the task.
    pub had_worked: bool,
    pub told: BTreeSet<Agent>,
    /// The conversations that it has kept from stopping.
    pub held: BTreeSet<String>,
}

/// A problem in the answer to someone's own check.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub problem: Problem,
    pub at: Timestamp,
    pub sessions: BTreeSet<String>,
}

impl Fault {
    /// Whether `agent` has yet to hear of it on this occasion.
    pub fn is_due(
        &self,
        agent: &Agent,
        occasion: Occasion,
        calls: &Calls,
        shown: &[Shown],
    ) -> bool {
        let has_heard = match occasion {
            Occasion::Working => self.told.contains(agent),
            Occasion::Stopping => self.held.contains(&agent.session),
        };
        let shown: Vec<_> = shown.iter().filter(|it| is_same(&it.problem, &self.problem)).collect();
        self.is_current
            && !has_heard
            && !shown.iter().any(|it| it.sessions.contains(&agent.session))
            && (self.told.contains(agent) || self.follows_edits_of(agent, calls, &shown))
    }

    pub fn note_heard(&mut self, agent: &Agent, occasion: Occasion) {
        self.told.insert(agent.clone());
        if occasion == Occasion::Stopping {
            self.held.insert(agent.session.clone());
        }
    }

    pub fn alert(&self, project: &Path, more: usize) -> Alert {
        let is_in_project = |file: &String| {
            let path = Path::new(file);
            path.is_relative() && !file.contains("..") && project.join(path).is_file()
        };
        let file = self.problem.file.clone().filter(is_in_project);
        Alert {
            task: self.problem.task.clone(),
            line: self.problem.line.filter(|_| file.is_some()),
            file,
            message: self.problem.message.clone(),
            more,
        }
    }

    /// Whether the edits of `agent` are what most likely caused it.
    fn follows_edits_of(&self, agent: &Agent, calls: &Calls, shown: &[&Shown]) -> bool {
        let (mut own, mut others): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|change| calls.is_work_of(agent, change));
        // The check gives the only edited file as the place of any fault that has none.
        own.retain(|it| {
            !it.is_of_prose() || (self.problem.line.is_some() && self.points_at(&it.path))
        });
        let Some(first) = own.iter().map(|change| change.at).min() else { return false };
        if shown.iter().any(|it| it.at < first) {
            return false;
        }
        if own.iter().any(|change| self.points_at(&change.path)) {
            return true;
        }
        others.retain(|other| own.iter().all(|change| change.path != other.path));
        let is_likelier_cause = |other: &&Change| {
            let is_earlier_edit_by_hand = other.at < first
                && is_source(&other.path, other.path.parent().unwrap_or(&other.path))
                && !other.is_of_data()
                && calls.authors(other).is_empty();
            is_earlier_edit_by_hand || self.points_at(&other.path)
        };
        // Without an earlier check, a fault in a file that nobody has changed was probably there.
        !others.iter().any(is_likelier_cause) && (self.had_worked || self.problem.file.is_none())
    }

    /// Whether it is in the file at `path`, or names it, as the fault of a removed export does.
    pub fn points_at(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut words =
            self.problem.message.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
        self.problem.file.as_ref().is_some_and(|file| path.ends_with(file))
            || (name.contains('.') && words.any(|word| word == name))
    }
}

/// Whether two checks have seen one fault. Other edits move it to another line, and its message may
/// hold that line, a time or an id.
pub fn is_same(a: &Problem, b: &Problem) -> bool {
    a.task == b.task
        && (a.file == b.file || a.line.or(b.line).is_none())
        && constant_words(&a.message).eq(constant_words(&b.message))
}

fn constant_words(message: &str) -> impl Iterator<Item = &str> {
    let words = message.split(|c: char| !c.is_alphanumeric() && c != '-');
    words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
}
