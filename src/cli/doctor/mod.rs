//! `taskward doctor`: what is where, what is wrong, and how to mend it. It changes nothing.

mod checks;

use console::style;
use serde::Serialize;
use serde_json::json;

use super::{
    console::{Console, Exit, in_shell_words, say},
    render::{count, table},
};
use crate::{error::Error, supervisor::Options};

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Finding {
    topic: &'static str,
    level: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    /// Worth knowing, though taskward works.
    Warning,
    Problem,
}

pub fn run(options: Options, console: &Console) -> Exit {
    let findings = checks::all(options);
    let tally = |level| findings.iter().filter(|finding| finding.level == level).count();
    let (problems, warnings) = (tally(Level::Problem), tally(Level::Warning));
    console.show(&json!({ "findings": findings }), |_| {
        table(findings.iter().flat_map(Finding::rows).collect());
        let problems = count(problems, "problem", "problems");
        say(format_args!("\n{problems}, {}", count(warnings, "warning", "warnings")));
    });
    if problems == 0 { Exit::Good } else { Exit::Failed }
}

impl Finding {
    fn ok(topic: &'static str, message: impl Into<String>) -> Self {
        Self { topic, level: Level::Ok, message: message.into(), fix: None }
    }

    fn warning(topic: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Warning, fix: Some(fix.into()), ..Self::ok(topic, message) }
    }

    fn problem(topic: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Problem, ..Self::warning(topic, message, fix) }
    }

    /// From a message that gives its cause, and after a semicolon the way out.
    fn explained(topic: &'static str, level: Level, text: &str) -> Self {
        let (message, fix) = text.rsplit_once("; ").unwrap_or((text, "correct that file"));
        Self { level, ..Self::warning(topic, message, in_shell_words(fix)) }
    }

    fn refusal(topic: &'static str, error: &Error) -> Self {
        Self::explained(topic, Level::Problem, &error.message)
    }

    fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        let level = match self.level {
            Level::Ok => style("ok").green(),
            Level::Warning => style("warning").yellow(),
            Level::Problem => style("problem").red().bold(),
        };
        let message = self.message.replace(char::is_control, " ");
        let fix = self.fix.as_ref().map(|fix| {
            vec![String::new(), String::new(), format!("{} {fix}", style("fix:").bold())]
        });
        [vec![level.to_string(), self.topic.into(), message]].into_iter().chain(fix)
    }
}
