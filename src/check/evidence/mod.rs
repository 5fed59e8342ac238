//! What each source of evidence says of a task. Nothing here waits or sends anything.

mod browser;
mod freshness;
mod http;
mod log;
mod process;
mod reaction;

pub use self::{
    browser::{Browser, PageLoad},
    freshness::{Freshness, built_at},
    http::Http,
    log::Log,
    process::Processes,
    reaction::Reaction,
};
use super::{edits::Edits, settling::Awaited};
use crate::{
    api::Hint,
    diagnose::{Analyser, Diagnosis, Problem, Selection},
    store::Record,
    task::Timestamp,
};

pub trait Source {
    fn evidence(&self, context: &Context) -> Vec<Evidence>;
}

#[derive(Clone)]
pub enum Evidence {
    /// Something is wrong. `seen` is what was observed, where the problems do not say that.
    Fault {
        problems: Vec<Problem>,
        seen: Option<String>,
    },
    /// Something is wrong, and nothing says why.
    Symptom(String),
    /// Something that `ok` would need is not known.
    Missing(String, Hint),
    /// The same, unless another task has built since this edit, which was then meant for that one.
    UnclaimedEdit(Timestamp, Box<Evidence>),
    Success(String),
    /// A fact that goes with `ok`, and is no ground for it.
    Remark(String),
    Advice(Hint),
}

/// What every source may know.
pub struct Context<'a> {
    pub record: &'a Record,
    pub edits: &'a Edits,
    pub analyser: &'a Analyser,
    pub diagnosis: &'a Diagnosis,
    /// What had not come when the time ran out.
    pub outstanding: Option<&'a Awaited>,
    /// Edits up to this time have had a good verdict, or the caller has left them behind.
    pub settled_until: Timestamp,
    /// A server of the task has answered a request of this check.
    pub has_answered: bool,
}

impl Context<'_> {
    /// When the app last changed: its latest edit, or else its start.
    pub fn changed_at(&self) -> Timestamp {
        self.edits.latest.unwrap_or(self.record.started_at).max(self.record.started_at)
    }

    pub fn build_problems(&self) -> Vec<Problem> {
        self.analyser.problems(Selection::OfBuild(self.changed_at()))
    }

    /// The fault that was `seen` at `time`, with its cause if the log has one.
    pub fn explain(&self, seen: String, time: Timestamp) -> Evidence {
        let explanations = [
            self.analyser.problems(Selection::CausesSince(time)),
            self.build_problems(),
            self.analyser.problems(Selection::CausesSince(self.changed_at())),
        ];
        match explanations.into_iter().find(|problems| !problems.is_empty()) {
            Some(problems) => Evidence::Fault { problems, seen: Some(seen) },
            None => Evidence::Symptom(seen),
        }
    }
}
