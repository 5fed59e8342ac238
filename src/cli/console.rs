//! Standard output, standard error and the exit status. A closed output is no error.

use std::{
    env,
    fmt::Display,
    future::{pending, poll_fn},
    io::{self, Write},
    process::ExitCode,
    task::Poll,
    time::Duration,
};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
    stdio,
};
use serde::Serialize;
use serde_json::json;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
    task::spawn_blocking,
    time::sleep,
};

use crate::error::{Error, ErrorCode, Result};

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
    /// A host did not answer, which says nothing of its tasks. The status is that of ssh.
    Unreachable,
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
        // This outranks CLICOLOR_FORCE, as it does for the help.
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

    pub fn refuse(&self, error: &Error) -> Exit {
        let label = style("error:").for_stderr().red().bold();
        self.show(&json!({ "error": error }), |_| {
            warn(format_args!("{label} {}", in_shell_words(&error.message)))
        });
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

/// The signals that ask a command to end, for one that must tidy up first.
pub struct Interruptions(Vec<Signal>);

impl Interruptions {
    pub fn catch() -> Result<Self> {
        let kinds =
            [SignalKind::interrupt, SignalKind::terminate, SignalKind::hangup, SignalKind::quit];
        let signals = kinds.into_iter().map(|kind| signal(kind())).collect::<io::Result<_>>();
        signals.map(Self).map_err(|cause| Error::io("catch signals", &cause))
    }

    /// Ctrl-C alone. A terminal that is closed sends several hang-ups, and none is impatience.
    pub async fn next_key(&mut self) {
        self.0[0].recv().await;
    }

    pub async fn next(&mut self) {
        poll_fn(|context| match self.0.iter_mut().any(|it| it.poll_recv(context).is_ready()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }
}

/// Returns when nobody reads standard output any more, even if nothing is being written.
pub async fn output_closed() {
    let watch = || {
        let mut output = [PollFd::from_borrowed_fd(stdio::stdout(), PollFlags::empty())];
        retry_on_intr(|| poll(&mut output, None)).is_ok()
            && output[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    };
    if !spawn_blocking(watch).await.unwrap_or(false) {
        pending().await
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
pub fn in_shell_words(message: &str) -> String {
    const COMMANDS: [&str; 9] =
        ["ensure", "run", "stop", "list", "status", "logs", "wait", "input", "check"];
    // A task's own output may follow the first line.
    let (ours, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
    let ours = ours.replace("task_wait with until \"ready\"", "`taskward wait --until ready`");
    let rename = |text: String, name: &&str| {
        text.replace(&format!("task_{name}"), &format!("`taskward {name}`"))
    };
    COMMANDS.iter().fold(ours, rename) + rest
}
