//! One line of the report.

use serde::Serialize;

use crate::error::Error;

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
pub struct Finding {
    pub topic: &'static str,
    pub level: Level,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// Worth knowing, though taskward works.
    Warning,
    Problem,
}

impl Finding {
    pub fn ok(topic: &'static str, message: impl Into<String>) -> Self {
        Self { topic, level: Level::Ok, message: message.into(), fix: None }
    }

    pub fn warning(
        topic: &'static str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { level: Level::Warning, fix: Some(fix.into()), ..Self::ok(topic, message) }
    }

    pub fn problem(
        topic: &'static str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { level: Level::Problem, ..Self::warning(topic, message, fix) }
    }

    /// From a message that gives its cause, and after a semicolon the way out.
    pub fn explained(topic: &'static str, level: Level, text: &str) -> Self {
        let (message, fix) = text.rsplit_once("; ").unwrap_or((text, "correct that file"));
        Self { level, ..Self::warning(topic, message, fix) }
    }

    pub fn refusal(topic: &'static str, error: &Error) -> Self {
        Self::explained(topic, Level::Problem, &error.message)
    }
}
