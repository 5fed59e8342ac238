//! The arguments that several requests have, and how each is read.

use std::{path::Path, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    error::{Error, Result},
    logs::Cursor,
    store::Record,
};

pub const DEFAULT_WAIT_SECS: f64 = 25.0;
/// For the calls that expect a quick answer or none.
pub const SHORT_WAIT_SECS: f64 = 2.0;
const MAX_WAIT_SECS: f64 = 3600.0;

/// Where a request applies.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Place {
    /// Directory, if not the current one
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<String>,
    /// SSH host, if not this machine
    #[arg(long)]
    pub host: Option<String>,
}

impl Place {
    pub(crate) fn at(directory: &Path) -> Self {
        Self { cwd: Some(directory.to_string_lossy().into_owned()), host: None }
    }

    pub(crate) fn cwd(&self) -> Option<&str> {
        filled(&self.cwd)
    }

    pub(crate) fn host(&self) -> Option<&str> {
        filled(&self.host)
    }

    pub(crate) fn is_directory_on_host(&self) -> bool {
        self.host().is_some() && self.cwd().is_some()
    }

    /// The `cwd`, if it is a path on this machine. Beside a host, it is a path there.
    pub(crate) fn local_cwd(&self) -> Option<&str> {
        self.cwd().filter(|_| self.host().is_none())
    }
}

/// An optional text, unless it is empty: some models fill in every argument.
pub fn filled(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.is_empty())
}

/// When a wait of `wait_secs` ends.
pub fn deadline(wait_secs: Option<f64>, default: f64) -> Result<Instant> {
    Ok(Instant::now() + wait_length(wait_secs, default)?)
}

pub fn wait_length(wait_secs: Option<f64>, default: f64) -> Result<Duration> {
    match wait_secs.unwrap_or(default) {
        secs @ 0.0..=MAX_WAIT_SECS => Ok(Duration::from_secs_f64(secs)),
        secs => Err(Error::invalid(format!("wait_secs is {secs}; use 0 to {MAX_WAIT_SECS}"))),
    }
}

/// A `cursor` argument, checked against the task that it is used on.
pub fn parse_cursor(text: Option<&str>, record: &Record) -> Result<Option<Cursor>> {
    let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(None) };
    let cursor: Cursor = text.parse()?;
    if !cursor.belongs_to(&record.log) {
        return Err(Error::invalid(format!(
            "the cursor is not one of {}, or its log was purged since; leave it out to get a new one",
            record.name
        )));
    }
    Ok(Some(cursor))
}
