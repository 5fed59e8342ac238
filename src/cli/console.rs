//! Standard output, standard error and the exit status. A closed output is no error.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use console::style;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;
use tokio::sync::watch;

use crate::error::{Error, ErrorCode};

/// A quick command shows no spinner at all.
const SPINNER_DELAY: Duration = Duration::from_millis(150);
const SPINNER_TICK: Duration = Duration::from_millis(100);

/// How a command ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Good,
    /// The task failed or is broken.
    Failed,
    /// Bad usage or configuration.
    Usage,
    RanOut,
    /// A task's own status.
    Status(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Good => 0,
            Exit::Failed => 1,
            Exit::Usage => 2,
            Exit::RanOut => 124,
            Exit::Status(status) => status,
        })
    }
}

pub struct Console {
    pub wants_json: bool,
}

impl Console {
    pub fn new(wants_json: bool) -> Self {
        Self { wants_json }
    }

    /// Prints `answer` as JSON if that was asked for, and else has `render` print it.
    pub fn show<T: Serialize>(&self, answer: &T, render: impl FnOnce(&T)) {
        match self.wants_json {
            true => say(serde_json::to_string(answer).unwrap_or_default()),
            false => render(answer),
        }
    }

    pub fn refuse(&self, error: &Error) -> Exit {
        let label = style("error:").for_stderr().red().bold();
        self.show(&json!({ "error": error }), |_| {
            warn(format_args!("{label} {}", in_shell_words(&error.message)))
        });
        match error.code {
            ErrorCode::InvalidArgument
            | ErrorCode::NotFound
            | ErrorCode::Ambiguous
            | ErrorCode::ConfigError
            | ErrorCode::NotAllowed => Exit::Usage,
            _ => Exit::Failed,
        }
    }

    /// Awaits `work`, and meanwhile shows on a terminal what it is waiting for.
    pub async fn spin<T>(
        &self,
        work: impl Future<Output = T>,
        progress: watch::Receiver<String>,
    ) -> T {
        let mut spinner = None;
        let spin = async {
            tokio::time::sleep(SPINNER_DELAY).await;
            let spinner = spinner.insert(ProgressBar::new_spinner());
            while !spinner.is_hidden() && !self.wants_json {
                spinner.set_message(progress.borrow().clone());
                spinner.tick();
                tokio::time::sleep(SPINNER_TICK).await;
            }
            std::future::pending().await
        };
        let done = tokio::select! { done = work => done, never = spin => never };
        spinner.iter().for_each(ProgressBar::finish_and_clear);
        done
    }
}

/// A line on standard output.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// A line on standard error.
pub fn warn(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn show_hint(hint: Option<&str>) {
    if let Some(hint) = hint {
        warn(style(in_shell_words(hint)).for_stderr().dim());
    }
}

/// Messages name tools, as in `task_logs`, where a person wants `taskward logs`.
fn in_shell_words(message: &str) -> String {
    const COMMANDS: [&str; 9] =
        ["ensure", "run", "stop", "list", "status", "logs", "wait", "input", "check"];
    // A task's own output may follow the first line.
    let (ours, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
    let rename = |text: String, name: &&str| {
        text.replace(&format!("task_{name}"), &format!("`taskward {name}`"))
    };
    COMMANDS.iter().fold(ours.to_owned(), rename) + rest
}
