//! Why a live task no longer runs as a new start would have it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Name;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum Staleness {
    DependencyMoved {
        name: Name,
    },
    /// These keys of its entry have changed.
    EntryChanged {
        keys: Vec<String>,
    },
    EntryRemoved,
    /// It differs from the caller's entry, and is not the caller's task.
    OtherOwner {
        owner: String,
    },
    /// Its entry has these keys, which are newer than its keeper.
    OldKeeper {
        keys: Vec<String>,
    },
    /// A later version on a host has given a cause that this one does not know.
    #[serde(other)]
    Unknown,
}

/// A clause with the cause and the way out.
impl fmt::Display for Staleness {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::DependencyMoved { name } => {
                write!(out, "{name} has moved to another port; restart this task to follow it")
            }
            Self::EntryChanged { keys } => write!(
                out,
                "its {} changed after it started; restart it to apply that",
                keys.join(" and ")
            ),
            Self::EntryRemoved => write!(out, "its entry is no longer in the task file"),
            Self::OtherOwner { owner } => {
                write!(out, "{owner} started it with another definition; a restart takes it over")
            }
            Self::OldKeeper { keys } => write!(
                out,
                "an older taskward started it, which ignores {}; restart it to apply that",
                keys.join(" and ")
            ),
            Self::Unknown => write!(out, "a restart would run it differently"),
        }
    }
}
