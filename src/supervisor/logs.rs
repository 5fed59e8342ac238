//! `task_logs`: a task's output, cleaned and within a budget.

use std::{ops::Not, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Call, Operation, Perform, Place, arguments, filled, lookup::Found, output::BUDGET};
use crate::{
    error::{Error, Result},
    keeper::{self, Request},
    logs::{Colour, Layout, Query, Text, Window},
    store::Record,
    task::compile_pattern,
};

const DEFAULT_TAIL: u32 = 50;
const LONGEST_TAIL: u32 = 1000;
const MOST_CONTEXT: u32 = 100;
const LARGEST_BUDGET: usize = 32 * 1024;
/// The files alone give an answer, so a suspended keeper is not waited for.
const KEEPER_PATIENCE: Duration = Duration::from_millis(500);

/// Reads a task's last lines, or reads on from a cursor.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Logs {
    /// Task name
    #[arg(skip)]
    pub name: String,
    /// Number of lines (default 50, 1 to 1000)
    #[arg(long, short = 'n', value_name = "LINES")]
    pub tail: Option<u32>,
    /// Read on from this cursor of an earlier result: only new lines, oldest first
    #[arg(long)]
    pub cursor: Option<String>,
    /// Only lines that match this regex, from the whole run
    #[arg(long, value_name = "REGEX")]
    pub grep: Option<String>,
    /// Lines around each match (default 0, up to 100)
    #[arg(long, value_name = "LINES")]
    pub context: Option<u32>,
    /// One output in arrival order, instead of stdout and stderr
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub merged: bool,
    /// The run before the last restart
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub previous: bool,
    /// Put the time before each line
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub timestamps: bool,
    /// Most bytes of output (default 8192, up to 32768)
    #[arg(long, value_name = "BYTES")]
    pub max_bytes: Option<usize>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Logs`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LogPage {
    /// The task.
    pub name: String,
    /// Its standard output, unless `merged` was asked for.
    pub stdout: Option<String>,
    /// Its standard error, unless `merged` was asked for.
    pub stderr: Option<String>,
    /// Both in arrival order, if `merged` was asked for.
    pub output: Option<String>,
    /// After a cursor, the last line if it has no end yet. A later read gives it whole.
    pub unfinished: Option<String>,
    /// Reads on from here. Absent for a task that never ran.
    pub cursor: Option<String>,
    /// Something was cut to fit the budget.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
    /// More follows the cursor.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub more: bool,
    /// Output that is no longer on disk.
    pub skipped_bytes: Option<u64>,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

impl Logs {
    /// A request for the last lines of the task `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A read from a cursor goes on to the latest run.
    fn run_of(&self, record: &Record) -> u32 {
        record.run - u32::from(self.previous && filled(&self.cursor).is_none())
    }

    /// The query for `record`, and the run that it reads.
    pub(crate) fn query(&self, record: &Record) -> Result<(Query, u32)> {
        let run = self.run_of(record);
        let window = match arguments::cursor(self.cursor.as_deref(), record)? {
            Some(cursor) => Window::After(cursor),
            None => {
                let none = || {
                    Error::invalid(format!(
                        "{} has no earlier run; leave previous out",
                        record.name
                    ))
                };
                let (from, until) = record.span_of(run).ok_or_else(none)?;
                Window::Last { from, until }
            }
        };
        let grep = filled(&self.grep);
        let query = Query {
            window,
            lines: within("tail", self.tail.unwrap_or(DEFAULT_TAIL), 1, LONGEST_TAIL)?,
            max_bytes: match self.max_bytes {
                Some(0) => {
                    return Err(Error::invalid(format!(
                        "max_bytes is 0; use 1 to {LARGEST_BUDGET}"
                    )));
                }
                bytes => bytes.unwrap_or(BUDGET).min(LARGEST_BUDGET),
            },
            grep: grep.map(|pattern| compile_pattern("grep", pattern)).transpose()?,
            context: within("context", self.context.unwrap_or(0), 0, MOST_CONTEXT)?,
            layout: if self.merged { Layout::Merged } else { Layout::Split },
            timestamps: self.timestamps,
            colour: Colour::Drop,
        };
        Ok((query, run))
    }

    pub(crate) fn read(&self, record: &Record) -> Result<LogPage> {
        let (query, run) = self.query(record)?;
        let found = record.output().query(&query);
        let is_gone = found.skipped_bytes > 0 && record.log.newest_file().is_none();
        let saved = record
            .ended_run(run)
            .filter(|_| is_gone && filled(&self.cursor).is_none() && query.grep.is_none());
        let (text, hint) = match saved.and_then(|it| last_within(&it.last_lines, &query)) {
            Some(lines) => {
                let hint =
                    "Its log files were deleted; these last lines of both streams were kept.";
                (Text::Merged(lines.to_owned()), Some(hint.into()))
            }
            None => (found.text.clone(), found.hint()),
        };
        Ok(LogPage {
            unfinished: found.unfinished,
            cursor: Some(found.cursor.to_string()),
            truncated: found.truncated,
            more: found.more,
            skipped_bytes: Some(found.skipped_bytes).filter(|&bytes| bytes > 0),
            hint,
            ..self.page(text)
        })
    }

    fn page(&self, text: Text) -> LogPage {
        let page = LogPage { name: self.name.clone(), ..LogPage::default() };
        match text {
            Text::Merged(output) if self.merged => LogPage { output: Some(output), ..page },
            Text::Merged(stdout) => {
                LogPage { stdout: Some(stdout), stderr: Some(String::new()), ..page }
            }
            Text::Split { stdout, stderr } => {
                LogPage { stdout: Some(stdout), stderr: Some(stderr), ..page }
            }
        }
    }
}

impl Operation for Logs {
    type Answer = LogPage;
}

impl Perform for Logs {
    const TOOL: &str = "task_logs";

    fn place(&self) -> &Place {
        &self.place
    }

    fn writes(&self) -> bool {
        false
    }

    async fn perform(self, call: &Call) -> Result<LogPage> {
        let Found::Started(dir, record) = call.find(&self.name).await? else {
            let hint = Some("It was never started; task_ensure starts it.".into());
            return Ok(LogPage { hint, ..self.page(Text::Merged(String::new())) });
        };
        let mut record = *record;
        if record.state.is_alive() && !call.caller.is_passive {
            // Only the keeper knows of output that it has been unable to store.
            let reply = timeout(KEEPER_PATIENCE, keeper::ask(&dir, &Request::Touch)).await;
            record = reply.ok().and_then(|it| it.ok()?.into_record().ok()?).unwrap_or(record);
        }
        let page = self.read(&record)?;
        if !page.more {
            call.observe(&dir, &record, self.run_of(&record));
        }
        Ok(page)
    }
}

/// As many of the last lines of `text` as `query` allows, unless that is none.
fn last_within<'a>(text: &'a str, query: &Query) -> Option<&'a str> {
    let starts = text.rmatch_indices('\n').map(|(newline, _)| newline + 1).chain([0]);
    let tails = starts.take(query.lines).map(|start| &text[start..]);
    tails.take_while(|tail| tail.len() <= query.max_bytes).last()
}

fn within(argument: &str, value: u32, least: u32, most: u32) -> Result<usize> {
    match (least..=most).contains(&value) {
        true => Ok(value as usize),
        false => Err(Error::invalid(format!("{argument} is {value}; use {least} to {most}"))),
    }
}
