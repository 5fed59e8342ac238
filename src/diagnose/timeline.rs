//! When the output last showed a build or an error, for comparing with the time of an edit.

use indexmap::IndexMap;

use super::{MAX_PREFIXES, line_match::LineMatch, rule::Role};
use crate::task::Timestamp;

/// The times of the latest lines of each kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// When a build last began.
    pub began: Option<Timestamp>,
    /// When a build last ended, with or without success.
    pub ended: Option<Timestamp>,
    /// When a problem was last reported.
    pub last_problem: Option<Timestamp>,
    /// For each watcher, by prefix and family, when it appeared or last began a build.
    watchers: IndexMap<(String, &'static str), Timestamp>,
}

impl Timeline {
    /// The time up to which every tool in the output has reacted to edits.
    pub fn caught_up_to(&self) -> Option<Timestamp> {
        match self.began {
            Some(began) => Some(self.watchers.values().copied().min().unwrap_or(began)),
            // For a tool that prints nothing when it begins, the result is the only sign of work.
            None => self.latest(),
        }
    }

    pub fn has_several_watchers(&self) -> bool {
        self.watchers.len() > 1
    }

    /// The time of the last sign of any build.
    pub fn latest(&self) -> Option<Timestamp> {
        self.began.max(self.ended).max(self.last_problem)
    }

    pub(super) fn note(&mut self, prefix: Option<&str>, matched: &LineMatch, at: Timestamp) {
        use Role::*;
        // A server prints its first line after it has read its source, so that is no beginning.
        let begins =
            matches!(matched.role, Begin | Restart) || (matched.role == Reload && matched.watches);
        if (begins || matched.watches) && self.watchers.len() < MAX_PREFIXES {
            let key = (prefix.unwrap_or_default().to_owned(), matched.family.name);
            let since = self.watchers.entry(key).or_insert(at);
            if begins {
                *since = at;
            }
        }
        match matched.role {
            _ if begins => self.began = Some(at),
            Pass | Done | Ready | Started => self.ended = Some(at),
            Fail | RestartFailed => (self.ended, self.last_problem) = (Some(at), Some(at)),
            SourceError | RuntimeError | BrowserError | Cause | Logged | Summary | Heading
            | Traceback | Frame | ServerError => self.last_problem = Some(at),
            _ => {}
        }
    }
}
