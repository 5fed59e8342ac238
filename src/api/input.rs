//! `task_input`: text, EOF or a signal, answered with the output that it caused.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Place, filled},
    task::Task,
};
use crate::{
    error::{Error, Result},
    task::Signal,
};

const MAX_INPUT_BYTES: usize = 1 << 20;

/// Sends input to a task, and returns what it prints in answer.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Input {
    /// Task name
    pub name: String,
    /// Text to send
    #[arg(allow_hyphen_values = true)]
    pub input: Option<String>,
    /// End the text with a newline (default true)
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub newline: Option<bool>,
    /// Close its stdin afterwards
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub eof: bool,
    /// Signal for its process group; INT is Ctrl-C
    #[arg(long)]
    pub signal: Option<String>,
    /// Longest wait for its answer (default 2, 0 to 3600)
    #[arg(long, value_name = "SECS")]
    pub wait_secs: Option<f64>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Input`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Response {
    /// The task afterwards.
    pub task: Task,
    /// What it printed after the input.
    pub output: String,
    /// Reads on from here.
    pub cursor: String,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

impl Input {
    /// A request to send the line `text` to the task `name`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), input: Some(text.into()), ..Self::default() }
    }

    /// The text and the signal to send.
    pub(crate) fn text_and_signal(&self) -> Result<(String, Option<Signal>)> {
        let signal = filled(&self.signal).map(str::parse::<Signal>).transpose()?;
        let has_signal_or_eof = self.eof || signal.is_some();
        let mut text = match &self.input {
            Some(text) if text.len() > MAX_INPUT_BYTES => {
                return Err(Error::limit(
                    "the input is over 1 MiB; send it in parts, or in a file",
                ));
            }
            None if !has_signal_or_eof => {
                return Err(Error::invalid("there is nothing to send; give input, eof or signal"));
            }
            text => text.clone().unwrap_or_default(),
        };
        // An empty text alone is the Enter key; beside a signal or EOF it means no text.
        if self.newline.unwrap_or(true)
            && !text.ends_with('\n')
            && !(text.is_empty() && has_signal_or_eof)
        {
            text.push('\n');
        }
        Ok((text, signal))
    }
}
