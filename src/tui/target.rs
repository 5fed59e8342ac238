//! The task that a key or a pane is about, and the caller that asks for it.

use std::path::PathBuf;

use crate::{api::Audience, supervisor::Caller};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub project: PathBuf,
    pub name: String,
}

impl Target {
    pub fn caller(&self) -> Caller {
        Caller { project: Some(self.project.clone()), ..person() }
    }
}

/// A person only watches, so an agent must still be told of the ends that they have seen.
pub fn person() -> Caller {
    Caller { audience: Audience::Person, is_passive: true, ..Caller::default() }
}
