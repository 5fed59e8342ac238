//! Standard output, standard error and the exit status. A closed output is no error.

use std::{env, fmt::Display, future::pending, io, io::Write, process::ExitCode, time::Duration};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::json;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use crate::{
    error::{Error, ErrorCode, Result},
    os::{self, Interruptions},
};

/// A quick command shows no spinner at all.
const SPINNER_DELAY: Duration = Duration::from_millis(150);
const SPINNER_TICK: Duration = Duration::from_millis(100);

/// How a command ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success,
    /// The task failed or is broken.
    Failed,
    /// Bad usage or configuration.
    Usage,
    TimedOut,
    /// A host did not answer, which says nothing of its tasks. The status is that of ssh.
    Unreachable,
    /// A task's own status.
    Status(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Failed => 1,
            Exit::Usage => 2,
            Exit::TimedOut => 124,
            Exit::Unreachable => 255,
            Exit::Status(status) => status,
        })
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.code {
            ErrorCode::InvalidArgument
            | ErrorCode::NotFound
            | ErrorCode::Ambiguous
            | ErrorCode::ConfigError
            | ErrorCode::NotAllowed => Self::Usage,
            ErrorCode::Unreachable => Self::Unreachable,
            _ => Self::Failed,
        }
    }
}

pub struct Console {
    pub wants_json: bool,
}

impl Console {
    pub fn new(wants_json: bool) -> Self {
        // NO_COLOR wins over CLICOLOR_FORCE, as it does in clap's help.
        if env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            console::set_colors_enabled(false);
            console::set_colors_enabled_stderr(false);
        }
        Self { wants_json }
    }

    /// Prints `answer` as JSON if that was asked for, and else has `render` print it.
    pub fn show<T: Serialize>(&self, answer: &T, render: impl FnOnce(&T)) {
        match self.wants_json {
            true => say(serde_json::to_string(answer).unwrap_or_default()),
            false => render(answer),
        }
    }

    pub fn show_error(&self, error: &Error) -> Exit {
        let label = style("error:").for_stderr().red().bold();
        self.show(&json!({ "error": error }), |_| warn(format_args!("{label} {}", error.message)));
        error.into()
    }

    /// Awaits `work`, and meanwhile shows on a terminal what it is waiting for.
    pub async fn spin<T>(
        &self,
        work: impl Future<Output = T>,
        progress: watch::Receiver<String>,
    ) -> T {
        let bar = if self.wants_json { ProgressBar::hidden() } else { spinner() };
        tokio::select! { done = work => done, never = tick(&bar, &progress) => never }
    }
}

/// Draws nothing until it ticks, and clears itself when it is dropped.
pub fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:.yellow} {wide_msg}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
    ProgressBar::new_spinner().with_style(style.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ "))
}

/// Keeps `bar` showing `progress`. Never returns.
pub async fn tick<T>(bar: &ProgressBar, progress: &watch::Receiver<String>) -> T {
    sleep(SPINNER_DELAY).await;
    while !bar.is_hidden() {
        bar.set_message(progress.borrow().replace(char::is_control, " "));
        bar.tick();
        sleep(SPINNER_TICK).await;
    }
    pending().await
}

/// Returns when nobody reads standard output any more, even if nothing is being written.
pub async fn output_closed() {
    if !spawn_blocking(os::wait_until_stdout_is_closed).await.unwrap_or(false) {
        pending().await
    }
}

/// For a command that must tidy up before it ends.
pub fn catch_interruptions() -> Result<Interruptions> {
    Interruptions::catch().map_err(|cause| Error::io("catch signals", &cause))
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
        warn(style(hint).for_stderr().dim());
    }
}
