//! `task_logs`: a task's output, cleaned and within a budget.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Place, filled, parse_cursor};
use crate::{
    error::{Error, Result},
    logs::{Colour, Layout, Query, Text, Window},
    store::Record,
    task::{Span, Timestamp, compile_pattern},
};

const DEFAULT_TAIL: u32 = 50;
pub const MAX_LINES: u32 = 1000;
const MAX_CONTEXT: u32 = 100;
/// The most output in one answer, unless the caller asks for more.
pub const PAGE_BYTES: usize = 8 * 1024;
pub const MAX_PAGE_BYTES: usize = 32 * 1024;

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
    /// The run of this number, as `status` lists them
    #[arg(long, value_name = "N", conflicts_with_all = ["previous", "cursor"])]
    #[schemars(skip)]
    pub run: Option<u32>,
    /// All lines of this last length of time, such as 10m, from every run
    #[arg(long, value_name = "DURATION", conflicts_with = "cursor")]
    #[schemars(skip)]
    pub since: Option<String>,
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

    /// The run that it reads. A read from a cursor goes on to the latest.
    pub(crate) fn run_of(&self, record: &Record) -> u32 {
        match filled(&self.cursor) {
            Some(_) => record.run,
            None => self.run.unwrap_or(record.run - u32::from(self.previous)),
        }
    }

    /// The part of the log whose last lines it reads.
    fn window(&self, record: &Record) -> Result<Window> {
        let (name, run) = (&record.name, self.run_of(record));
        let (from, until) = record.span_of(run).ok_or_else(|| {
            let oldest = record.history.last().map_or(record.run, |it| it.run);
            Error::invalid(match self.run {
                None => format!("{name} has had no run before this one"),
                Some(_) if oldest == record.run => format!("{name} has only run {oldest}"),
                Some(_) => {
                    format!("{name} has no run {run}; give one from {oldest} to {}", record.run)
                }
            })
        })?;
        let Some(length) = filled(&self.since) else { return Ok(Window::Last { from, until }) };
        let start =
            record.output().offset_at(Timestamp::now().minus(length.parse::<Span>()?.duration()));
        Ok(match self.previous || self.run.is_some() {
            true => Window::Last { from: from.max(start), until },
            false => Window::Last { from: start, until: None },
        })
    }

    /// The number of lines to show, if the caller has asked for one or for all of some time.
    pub(crate) fn lines(&self, all: u32) -> Option<u32> {
        self.tail.or(filled(&self.since).map(|_| all))
    }

    /// The query for `record`, and the run that it reads.
    pub(crate) fn query(&self, record: &Record) -> Result<(Query, u32)> {
        let run = self.run_of(record);
        let window = match parse_cursor(self.cursor.as_deref(), record)? {
            Some(cursor) => Window::After(cursor),
            None => self.window(record)?,
        };
        let grep = filled(&self.grep);
        let query = Query {
            window,
            lines: within("tail", self.lines(MAX_LINES).unwrap_or(DEFAULT_TAIL), 1, MAX_LINES)?,
            max_bytes: match self.max_bytes {
                Some(0) => {
                    return Err(Error::invalid(format!(
                        "max_bytes is 0; use 1 to {MAX_PAGE_BYTES}"
                    )));
                }
                bytes => bytes.unwrap_or(PAGE_BYTES).min(MAX_PAGE_BYTES),
            },
            grep: grep.map(|pattern| compile_pattern("grep", pattern)).transpose()?,
            context: within("context", self.context.unwrap_or(0), 0, MAX_CONTEXT)?,
            layout: if self.merged { Layout::Merged } else { Layout::Split },
            timestamps: self.timestamps,
            colour: Colour::Drop,
        };
        Ok((query, run))
    }

    /// A page with `text`, in the fields that this request asks for.
    pub(crate) fn page(&self, text: Text) -> LogPage {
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

fn within(argument: &str, value: u32, least: u32, most: u32) -> Result<usize> {
    match (least..=most).contains(&value) {
        true => Ok(value as usize),
        false => Err(Error::invalid(format!("{argument} is {value}; use {least} to {most}"))),
    }
}
