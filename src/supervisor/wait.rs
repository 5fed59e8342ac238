//! `task_wait`: for a task's end, its readiness, a pattern in its output, or quiet.

use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Call, Operation, Perform, Place, Task,
    arguments::{self, DEFAULT_WAIT_SECS},
    filled, output, prompt,
    run::{OUTPUT_LINES, still_running},
    waiter::RunWaiter,
};
use crate::{
    error::{Error, Result, excerpt},
    keeper::{self, Interest},
    logs::Cursor,
    store::{Record, TaskDir},
    task::{Kind, State, Timestamp, compile_pattern},
};

pub const QUIET: Duration = Duration::from_secs(1);
/// A wait that ran out is likely to be repeated, so it shows little.
const LINES_WHILE_ALIVE: usize = 10;
const NEVER_READY: &str =
    "It listens on no port; if it is not meant to, wait for a pattern in its output instead.";

/// Waits for something to happen to a task. Every wait also ends when the task does.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Wait {
    /// Task name
    pub name: String,
    /// What to wait for (default exit; match if pattern is given). quiet is 1 s without output
    #[arg(long)]
    pub until: Option<Until>,
    /// Regex that a line of output must match
    #[arg(long, value_name = "REGEX")]
    pub pattern: Option<String>,
    /// Consider only output after this cursor
    #[arg(long)]
    pub cursor: Option<String>,
    /// Longest wait (default 25, 0 to 3600)
    #[arg(long, value_name = "SECS")]
    pub wait_secs: Option<f64>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// What a wait is for.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Until {
    /// The end of the run.
    Exit,
    /// The state `ready`.
    Ready,
    /// A line that matches the pattern.
    Match,
    /// A second without output.
    Quiet,
}

/// The answer to [`Wait`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Waited {
    /// What ended the wait.
    pub outcome: Outcome,
    /// The task afterwards.
    pub task: Task,
    /// The line that matched, or else the last lines.
    pub output: String,
    /// Reads or waits on from here.
    pub cursor: String,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

/// What ended a wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The run ended.
    Exited,
    /// The task is ready.
    Ready,
    /// A line matched.
    Matched,
    /// The task fell quiet.
    Quiet,
    /// The time ran out, and the task goes on.
    Timeout,
}

impl Wait {
    /// A wait for the end of the task `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(crate) fn until(&self) -> Until {
        let has_pattern = filled(&self.pattern).is_some();
        self.until.unwrap_or(if has_pattern { Until::Match } else { Until::Exit })
    }

    pub(crate) fn pattern(&self) -> Result<Option<Regex>> {
        match (self.until(), filled(&self.pattern)) {
            (Until::Match, Some(pattern)) => compile_pattern("pattern", pattern).map(Some),
            (Until::Match, None) => {
                Err(Error::invalid("until \"match\" needs a pattern; give one"))
            }
            (_, Some(_)) => {
                Err(Error::invalid("a pattern is only for until \"match\"; drop one of them"))
            }
            (_, None) => Ok(None),
        }
    }
}

impl Operation for Wait {
    type Answer = Waited;
}

impl Perform for Wait {
    const TOOL: &str = "task_wait";

    fn place(&self) -> &Place {
        &self.place
    }

    fn writes(&self) -> bool {
        false
    }

    async fn perform(self, call: &Call) -> Result<Waited> {
        let (pattern, deadline) =
            (self.pattern()?, arguments::deadline(self.wait_secs, DEFAULT_WAIT_SECS)?);
        let (dir, mut record) = call.find_started(&self.name).await?;
        let cursor = arguments::cursor(self.cursor.as_deref(), &record)?;
        if self.until() == Until::Ready && matches!(record.state, State::Ready | State::Running) {
            record = keeper::look(&dir).await?.unwrap_or(record);
        }
        let mut waiter = RunWaiter::new(call, dir.clone(), record, deadline);
        let outcome = match (self.until(), pattern) {
            (_, Some(pattern)) => match until_match(&mut waiter, &pattern, cursor).await? {
                Some((line, resume)) => {
                    let record = waiter.into_record();
                    call.report_end(&dir, &record);
                    return Ok(Waited::matched(Task::of(call, &record), &line, resume));
                }
                None => None,
            },
            (Until::Ready, _) => {
                while waiter.record().state != State::Ready
                    && waiter.next(Interest::Readiness).await?
                {}
                (waiter.record().state == State::Ready).then_some(Outcome::Ready)
            }
            (Until::Quiet, _) => {
                let is_quiet = waiter.until_quiet(QUIET).await? || was_quiet(waiter.record());
                is_quiet.then_some(Outcome::Quiet)
            }
            _ => {
                while waiter.next(Interest::State).await? {}
                None
            }
        };
        let outcome =
            if waiter.is_over() { Outcome::Exited } else { outcome.unwrap_or(Outcome::Timeout) };
        let mut waited = answer(call, &dir, &waiter.into_record(), outcome, cursor);
        let Task { kind, state, ports, .. } = &waited.task;
        let serves_nothing = (*kind, *state) == (Kind::Service, State::Running) && ports.is_empty();
        if self.until() == Until::Ready && outcome == Outcome::Timeout && serves_nothing {
            waited.hint.get_or_insert_with(|| NEVER_READY.into());
        }
        Ok(waited)
    }
}

async fn until_match(
    waiter: &mut RunWaiter<'_>,
    pattern: &Regex,
    from: Option<Cursor>,
) -> Result<Option<(String, Cursor)>> {
    let mut from =
        from.unwrap_or_else(|| Cursor::at(&waiter.record().log, waiter.record().log_start));
    loop {
        let reader = waiter.record().output();
        let found = reader.find(pattern, from);
        if let Some(line) = found.line {
            return Ok(Some((line, found.resume)));
        }
        from = found.resume;
        if !waiter.next(Interest::Output(reader.end())).await? {
            return Ok(None);
        }
    }
}

/// For a wait that was too short to see a whole second of quiet by itself.
fn was_quiet(record: &Record) -> bool {
    let last =
        record.output().last_output_at().map_or(record.started_at, |at| at.max(record.started_at));
    Timestamp::now().since(last) >= QUIET
}

pub(super) fn answer(
    call: &Call,
    dir: &TaskDir,
    record: &Record,
    outcome: Outcome,
    from: Option<Cursor>,
) -> Waited {
    call.report_end(dir, record);
    Waited::of(call, Task::of(call, record), record, outcome, from)
}

impl Waited {
    pub(crate) fn of(
        call: &Call,
        task: Task,
        record: &Record,
        outcome: Outcome,
        from: Option<Cursor>,
    ) -> Self {
        let lines = match (from, outcome) {
            (Some(_), _) => output::ALL_LINES,
            (None, Outcome::Timeout | Outcome::Ready) => LINES_WHILE_ALIVE,
            (None, _) => OUTPUT_LINES,
        };
        let excerpt = output::excerpt(record, from.map(|cursor| cursor.offset()), lines);
        let hint = match (outcome, record.spec().kind) {
            (Outcome::Timeout, Kind::Job) => {
                prompt::hint(record).or_else(|| Some(still_running(call, record)))
            }
            (Outcome::Timeout | Outcome::Quiet, _) => prompt::hint(record),
            _ => None,
        };
        Self {
            outcome,
            task,
            output: excerpt.marked_text(),
            cursor: excerpt.cursor.to_string(),
            hint,
        }
    }

    pub(crate) fn matched(task: Task, line: &str, resume: Cursor) -> Self {
        let (output, cursor) = (excerpt(line, 2000), resume.to_string());
        Self { outcome: Outcome::Matched, task, output, cursor, hint: None }
    }
}

impl Call {
    /// Returns at the end of the record's run or at `deadline`, and leaves the end unobserved.
    /// A task that is waiting for input would never end, and is not waited for.
    pub async fn await_end(&self, dir: TaskDir, record: Record, deadline: Instant) {
        let mut waiter = RunWaiter::new(self, dir, record, deadline);
        if prompt::hint(waiter.record()).is_none() {
            while waiter.next(Interest::State).await == Ok(true) {}
        }
    }
}
