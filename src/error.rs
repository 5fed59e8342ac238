//! The one error type. Every message names the cause and the way out.

use std::{
    fmt::Display,
    io::{self, ErrorKind},
    path::Path,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::os;

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refused call.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The kind of refusal, for programs.
    pub code: ErrorCode,
    /// The cause and the way out, for agents and people.
    pub message: String,
}

/// Why a call was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// An argument is missing, malformed or unknown.
    InvalidArgument,
    /// No task has that name.
    NotFound,
    /// Several tasks have that name.
    Ambiguous,
    /// The declared port has another holder.
    PortInUse,
    /// The task file or the user's settings are invalid.
    ConfigError,
    /// Something that the task depends on failed.
    DependencyFailed,
    /// The user's policy forbids the call.
    NotAllowed,
    /// The call would pass a limit.
    Limit,
    /// A host does not answer.
    Unreachable,
    /// The machine refused something that taskward needs.
    #[serde(other)]
    Internal,
}

impl Error {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::ConfigError, message)
    }

    pub(crate) fn not_allowed(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::NotAllowed, message)
    }

    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Limit, message)
    }

    pub(crate) fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Internal, message)
    }

    /// A failed system call, as "cannot {action}: {cause}", with the usual cure for that cause.
    pub(crate) fn io(action: impl Display, cause: &io::Error) -> Self {
        let cure = if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
            "; free some disk space and try again"
        } else if os::files::is_too_many_open(cause) {
            "; raise the limit on open files (ulimit -n)"
        } else {
            ""
        };
        Self::internal(format!("cannot {action}: {cause}{cure}"))
    }

    /// A failure to use a file of the state folder.
    pub(crate) fn state(verb: &str, path: &Path, cause: &io::Error) -> Self {
        let mut error = Self::io(format_args!("{verb} {}", path.display()), cause);
        if !os::files::is_too_many_open(cause) {
            error.message.push_str("; TASKWARD_HOME can name another folder for the state");
        }
        error
    }
}

/// A `config_error` that starts with `PATH:LINE:COLUMN`, which editors and agents can follow.
pub(crate) fn error_at(path: &Path, text: &str, offset: usize, message: &str) -> Error {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    Error::config(format!("{}:{line}:{column}: {message}", path.display()))
}

/// The candidate that `word` most plausibly meant.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = excerpt(word, 100).to_lowercase();
    // The first knows abbreviations; only the second sees a swap in a short word.
    let likeness = |candidate| {
        strsim::jaro_winkler(&word, candidate)
            + strsim::normalized_damerau_levenshtein(&word, candidate)
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The first `limit` characters of `text`, marked if cut, so that a message stays small.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
