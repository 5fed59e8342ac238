//! `task_check`: whether the latest edit broke a running service.
//!
//! Each task gets an `inquiry`, which follows its output (`transcript`) and its processes
//! (`activity`) until nothing is left to wait for (`patience`) after the latest `edits`. It then
//! makes requests (`visit`, `demand`), and the `judgement` is drawn from all of that and from the
//! `memory` of earlier checks.

mod activity;
mod demand;
mod edits;
mod inquiry;
mod judgement;
mod memory;
mod patience;
mod summary;
mod syntax;
mod transcript;
mod visit;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{task::JoinSet, time::Instant};

use self::inquiry::Checker;
use super::{
    Call, Operation, Perform, Place,
    arguments::{self, DEFAULT_WAIT_SECS},
    filled,
};
use crate::{
    error::{Error, ErrorCode, Result, excerpt},
    http::Url,
    keeper,
    logs::Cursor,
    store::{Record, TaskDir},
    task::{Kind, State, Timestamp},
};

/// A service that an edit has killed is no longer live, and is the very thing to report.
const RECENT_DEATH: Duration = Duration::from_secs(600);
/// Between the tasks' cursors in that of a check of several.
pub(crate) const CURSOR_SEPARATOR: &str = ".";

/// Waits for the rebuild that an edit set off, and judges it.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Check {
    /// Task name (default: every live service of the project)
    pub name: Option<String>,
    /// Page to request from the task, such as /about (default: its url)
    #[arg(long)]
    pub path: Option<String>,
    /// Ignore run-time errors from before this cursor
    #[arg(long)]
    pub cursor: Option<String>,
    /// Longest wait (default 25, 0 to 3600). 0 only reads the output so far
    #[arg(long, value_name = "SECS")]
    pub wait_secs: Option<f64>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Check`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Checked {
    /// The worst of the tasks' verdicts.
    pub verdict: Verdict,
    /// Each distinct problem once, cause first.
    pub problems: Vec<Problem>,
    /// What the verdict rests on, where the problems do not say.
    pub evidence: Option<String>,
    /// Where the judged output ends. Absent when there was no task to check.
    pub cursor: Option<String>,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

/// How a task stands after the latest edit.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// There is evidence that it works, and none against.
    Ok,
    /// The evidence is missing, or older than the edit.
    Unknown,
    /// Its build failed, or it is dead, deaf or answering with errors.
    Broken,
}

/// One thing that is wrong with a task.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Problem {
    /// The task's name.
    pub task: String,
    /// One line, in the tool's own words where it has any.
    pub message: String,
    /// Relative to the task's directory when inside it.
    pub file: Option<String>,
    /// As the tool counts.
    pub line: Option<u32>,
    /// As the tool counts.
    pub column: Option<u32>,
    /// How often it was reported.
    pub count: u32,
}

impl Check {
    /// A check of the task `name`. The default is one of the whole project.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    fn name(&self) -> Option<&str> {
        filled(&self.name)
    }

    fn path(&self) -> Option<&str> {
        filled(&self.path)
    }

    /// The caller's cursor for `record`. A task that is new since a check of several has none.
    fn cursor_for(&self, record: &Record) -> Result<Option<Cursor>> {
        let text = self.cursor.as_deref().unwrap_or_default();
        let parts = text.split(CURSOR_SEPARATOR).filter(|part| !part.is_empty());
        let cursors: Vec<Cursor> = parts.map(str::parse).collect::<Result<_>>()?;
        match cursors.iter().find(|cursor| cursor.belongs_to(&record.log)) {
            None if self.name().is_some() && cursors.len() == 1 => {
                arguments::cursor(Some(text), record)
            }
            own => Ok(own.copied()),
        }
    }

    /// Which of `tasks` is asked for the path.
    fn host_of_path(&self, tasks: &[(TaskDir, Record)]) -> Result<Option<usize>> {
        let Some(path) = self.path() else { return Ok(None) };
        if path.parse::<Url>().is_ok() {
            return Err(Error::invalid(format!(
                "path is the URL {:?}; only the task itself is asked, so give a path such as /about",
                excerpt(path, 100)
            )));
        }
        "http://localhost".parse::<Url>()?.join(path)?;
        let servers: Vec<_> = (0..tasks.len()).filter(|&it| tasks[it].1.url.is_some()).collect();
        if servers.len() > 1 {
            let names: Vec<_> = servers.iter().map(|&it| tasks[it].1.name.as_str()).collect();
            let message = format!("path could be of {}; give name", names.join(" or of "));
            return Err(Error::new(ErrorCode::Ambiguous, message));
        }
        // A server that is reloading has no URL for the moment.
        let has_listened = |(_, it): &(TaskDir, Record)| it.port.is_some() || it.lacks_listener();
        Ok(servers.first().copied().or_else(|| tasks.iter().position(has_listened)).or(Some(0)))
    }
}

impl Operation for Check {
    type Answer = Checked;
}

impl Perform for Check {
    const TOOL: &str = "task_check";

    fn place(&self) -> &Place {
        &self.place
    }

    /// The task's own URL is probed in any case, but another page may do anything.
    fn writes(&self) -> bool {
        self.path().is_some()
    }

    async fn perform(self, call: &Call) -> Result<Checked> {
        let deadline = arguments::deadline(self.wait_secs, DEFAULT_WAIT_SECS)?;
        let deadline = (deadline > Instant::now()).then_some(deadline);
        let tasks = match self.name() {
            Some(name) => vec![call.find_started(name).await?],
            None => services(call).await?,
        };
        let host = self.host_of_path(&tasks)?;
        let mut inquiries = JoinSet::new();
        for (index, (dir, record)) in tasks.into_iter().enumerate() {
            let path = self.path().filter(|_| host == Some(index)).map(str::to_owned);
            let cursor = self.cursor_for(&record)?;
            inquiries.spawn(Checker::new(call.clone(), dir, record, path, cursor).hold(deadline));
        }
        let judgements = tokio::select! {
            judgements = inquiries.join_all() => judgements,
            error = call.abandoned() => return Err(error),
        };
        Ok(summary::summarise(judgements.into_iter().collect::<Result<_>>()?))
    }
}

/// The project's services that are live, or that failed a short while ago.
async fn services(call: &Call) -> Result<Vec<(TaskDir, Record)>> {
    let mut tasks = call.external_tasks()?;
    for dir in call.task_dirs()? {
        tasks.extend(keeper::current(&dir).await?.map(|record| (dir, record)));
    }
    tasks.retain(|(_, record)| {
        let has_just_died = || {
            matches!(record.state, State::Failed | State::Lost)
                && Timestamp::now().since(record.last_known()) < RECENT_DEATH
        };
        record.spec().kind == Kind::Service && (record.is_wanted() || has_just_died())
    });
    Ok(tasks)
}
