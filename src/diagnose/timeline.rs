//! When the output last showed a build or an error, for comparing with the time of an edit.

use indexmap::IndexMap;

use super::{MAX_PREFIXES, mark::Mark, rule::Role};
use crate::task::Timestamp;

/// The times of the latest lines of each kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// A build began.
    pub began: Option<Timestamp>,
    /// A build ended, well or badly.
    pub ended: Option<Timestamp>,
    /// A problem was reported.
    pub faulted: Option<Timestamp>,
    /// For each watcher, by prefix and family, when it appeared or last began a build.
    watchers: IndexMap<(String, &'static str), Timestamp>,
}

impl Timeline {
    /// Every tool in the output has reacted to the edits before this.
    pub fn caught_up_to(&self) -> Option<Timestamp> {
        match self.began {
            Some(began) => Some(self.watchers.values().copied().min().unwrap_or(began)),
            // A tool that announces no beginning shows that it was at work only by the result.
            None => self.latest(),
        }
    }

    pub fn has_several_watchers(&self) -> bool {
        self.watchers.len() > 1
    }

    /// The last sign of any build.
    pub fn latest(&self) -> Option<Timestamp> {
        self.began.max(self.ended).max(self.faulted)
    }

    pub(super) fn note(&mut self, prefix: Option<&str>, mark: &Mark, at: Timestamp) {
        use Role::*;
        // A server's own first line comes after it has read its source.
        let begins = matches!(mark.role, Begin | Restart) || (mark.role == Reload && mark.watches);
        if (begins || mark.watches) && self.watchers.len() < MAX_PREFIXES {
            let key = (prefix.unwrap_or_default().to_owned(), mark.family.name);
            let since = self.watchers.entry(key).or_insert(at);
            if begins {
                *since = at;
            }
        }
        match mark.role {
            _ if begins => self.began = Some(at),
            Pass | Done | Ready | Started => self.ended = Some(at),
            Fail | Stuck => (self.ended, self.faulted) = (Some(at), Some(at)),
            Fault | Thrown | Cause | Logged | Summary | Heading | Traceback | Frame | Refused => {
                self.faulted = Some(at)
            }
            _ => {}
        }
    }
}
