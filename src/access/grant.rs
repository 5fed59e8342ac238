//! What an admitted caller may do.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::context::Caller;

/// Two requests with equal grants come from the same client.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Grant {
    pub holder: Holder,
    pub scope: Scope,
    /// The only project that it may see.
    pub project: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    /// The hash tells it from an earlier token of the same name.
    Token { name: String, hash: String },
    /// Of the OAuth issuer.
    Subject(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// List, status, logs, wait, and check without a path
    Read,
    /// Everything, which includes running any command as you
    Write,
}

impl Grant {
    pub fn caller(&self) -> Caller {
        Caller {
            conversation: Some(format!("http:{}", self.holder)),
            is_passive: self.scope == Scope::Read,
            confined_to: self.project.clone(),
            ..Caller::default()
        }
    }
}

/// A token's name has no colon, so the two kinds cannot be confused.
impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token { name, .. } => f.write_str(name),
            Self::Subject(subject) => write!(f, "oauth:{subject}"),
        }
    }
}

impl Scope {
    pub const ALL: [Self; 2] = [Self::Read, Self::Write];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }

    pub fn oauth_name(self) -> &'static str {
        match self {
            Self::Read => "tasks:read",
            Self::Write => "tasks:write",
        }
    }
}
