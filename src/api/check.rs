//! `task_check`: whether the latest edit broke a running service.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{ops::Not, path::PathBuf};

use super::arguments::{Place, filled, parse_cursor};
use crate::{
    error::Result,
    logs::Cursor,
    secrets::{Secret, Secrets},
    store::Record,
};

/// Between the tasks' cursors in that of a check of several.
pub const CURSOR_SEPARATOR: &str = ".";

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
    /// false loads no page in a browser
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub browser: Option<bool>,
    /// Save a PNG of the page, and give its path
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub screenshot: bool,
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
    /// What was looked at, where the problems do not say.
    pub evidence: Option<String>,
    /// The path of a PNG of the page, if one was asked for.
    pub screenshot: Option<String>,
    /// Where the judged output ends. Absent when there was no task to check.
    pub cursor: Option<String>,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
    /// In a host's answer: the pages that the calling machine has yet to load in its browser.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub(crate) pages: Vec<PageToLoad>,
    /// With `pages`: what the calling machine has to mask in their messages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub(crate) secrets: Vec<Secret>,
}

impl Checked {
    /// What pages and HTTP answers say has not passed through a keeper, so it is masked here.
    pub(crate) fn mask(&mut self, secrets: &Secrets) {
        let problems = self.problems.iter_mut();
        let texts = problems.flat_map(|it| [&mut it.message].into_iter().chain(&mut it.file));
        texts.chain(&mut self.evidence).chain(&mut self.hint).for_each(|text| secrets.mask(text));
    }
}

/// A page with scripts, which only a browser can judge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageToLoad {
    pub task: String,
    pub url: String,
    /// The paths of modules that the page loads only later, and that an edit concerns.
    pub lazy_modules: Vec<String>,
    /// The directory of its server, relative to the project.
    pub directory: PathBuf,
    /// A file was edited since the last good verdict.
    pub is_after_edit: bool,
    pub ignore_pattern: Option<String>,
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
    /// Its build failed, or it has ended, lost its listener or answers with errors.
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
    /// Relative to the project when inside it.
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

    pub(crate) fn name(&self) -> Option<&str> {
        filled(&self.name)
    }

    pub(crate) fn path(&self) -> Option<&str> {
        filled(&self.path)
    }

    /// The caller's cursor for `record`. A task that is new since a check of several has none.
    pub(crate) fn cursor_for(&self, record: &Record) -> Result<Option<Cursor>> {
        let text = self.cursor.as_deref().unwrap_or_default();
        let parts = text.split(CURSOR_SEPARATOR).filter(|part| !part.is_empty());
        let cursors: Vec<Cursor> = parts.map(str::parse).collect::<Result<_>>()?;
        match cursors.iter().find(|cursor| cursor.belongs_to(&record.log)) {
            None if self.name().is_some() && cursors.len() == 1 => parse_cursor(Some(text), record),
            own => Ok(own.copied()),
        }
    }
}
