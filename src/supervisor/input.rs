//! `task_input`: text, EOF or a signal, answered with the output that it caused.

use std::{ops::Not, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Call, Operation, Perform, Place, Task,
    arguments::{SHORT_WAIT_SECS, deadline},
    filled, output,
    prompt::{QUIET_AFTER_PROMPT, ends_in_prompt, is_busy},
    waiter::RunWaiter,
};
use crate::{
    error::{Error, Result},
    keeper::{self, Bytes, Interest, Reply, Request},
    logs,
    store::{Record, TaskDir},
    task::Signal,
};

const LONGEST_INPUT: usize = 1 << 20;

/// Longer than after a prompt, since more may follow a whole line.
const QUIET_AFTER_LINE: Duration = Duration::from_millis(250);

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

    fn request(&self) -> Result<Request> {
        let signal = filled(&self.signal).map(str::parse::<Signal>).transpose()?;
        let is_more = self.eof || signal.is_some();
        let mut text = match &self.input {
            Some(text) if text.len() > LONGEST_INPUT => {
                return Err(Error::limit(
                    "the input is over 1 MiB; send it in parts, or in a file",
                ));
            }
            None if !is_more => {
                return Err(Error::invalid("there is nothing to send; give input, eof or signal"));
            }
            text => text.clone().unwrap_or_default(),
        };
        // An empty text alone is the Enter key; beside a signal or EOF it is only a filler.
        if self.newline.unwrap_or(true) && !text.ends_with('\n') && !(text.is_empty() && is_more) {
            text.push('\n');
        }
        Ok(Request::Input { bytes: Bytes::Text(text), signal, eof: self.eof })
    }
}

impl Operation for Input {
    type Answer = Response;
}

impl Perform for Input {
    const TOOL: &str = "task_input";

    fn place(&self) -> &Place {
        &self.place
    }

    fn writes(&self) -> bool {
        true
    }

    async fn perform(self, call: &Call) -> Result<Response> {
        let (mut request, deadline) = (self.request()?, deadline(self.wait_secs, SHORT_WAIT_SECS)?);
        let (dir, record) = call.find_started(&self.name).await?;
        if let Request::Input { bytes: Bytes::Text(text), .. } = &mut request
            && record.spec().pty
            && self.newline.unwrap_or(true)
            && text.ends_with('\n')
        {
            // What the Enter key sends, and all that a program in raw mode takes for it.
            text.replace_range(text.len() - 1.., "\r");
        }
        let Some(record) = keeper::ask(&dir, &request).await?.into_record()? else {
            let record = dir.read()?.unwrap_or(record);
            return Err(Error::invalid(format!(
                "{} is {}, so it takes no input; task_logs has its output",
                record.name, record.state
            )));
        };
        let from = record.log_end;
        let mut waiter = RunWaiter::new(call, dir.clone(), record, deadline);
        self.await_answer(&dir, &mut waiter, from).await?;

        let record = waiter.into_record();
        let excerpt = output::excerpt(&record, Some(from), output::ALL_LINES);
        call.report_end(&dir, &record);
        let hint = match keeper::ask(&dir, &Request::Touch).await {
            Ok(Reply::Done { unread_input: unread @ 1.., .. }) => {
                Some(format!("It is not reading its input; {unread} bytes are queued for it."))
            }
            _ => None,
        };
        // A wait from here is for the next prompt, and not for the one that was just answered.
        let (output, cursor) = (excerpt.marked_text(), excerpt.cursor.past(from).to_string());
        Ok(Response { task: Task::of(call, &record), output, cursor, hint })
    }
}

impl Input {
    /// Returns when the task has said something, fallen quiet and is not busy.
    async fn await_answer(
        &self,
        dir: &TaskDir,
        waiter: &mut RunWaiter<'_>,
        from: u64,
    ) -> Result<()> {
        loop {
            let end = waiter.record().output().end();
            if !self.is_answered(waiter.record(), from) {
                if !waiter.next(Interest::Output(end)).await? {
                    return Ok(());
                }
                continue;
            }
            if !waiter.until_quiet(QUIET_AFTER_PROMPT).await? {
                return Ok(());
            }
            if !ends_in_prompt(waiter.record()) && !waiter.until_quiet(QUIET_AFTER_LINE).await? {
                return Ok(());
            }
            let (record, end) = (waiter.record(), waiter.record().output().end());
            if self.is_answered(record, from) && (ends_in_prompt(record) || !is_busy(record)) {
                // What it printed just before it fell idle may still be on its way to the log.
                let latest = keeper::ask(dir, &Request::Touch).await?.into_record()?;
                if latest.is_none_or(|it| it.log_end <= end) {
                    return Ok(());
                }
            }
        }
    }

    /// Whether there is output after `from` other than a terminal's echo.
    fn is_answered(&self, record: &Record, from: u64) -> bool {
        let reader = record.output();
        let sent = self.input.as_deref().unwrap_or_default();
        if !record.spec().pty || reader.end() <= from {
            return reader.end() > from;
        }
        let (printed, _) = reader.raw(from, 2 * sent.len() + 256);
        let printed = logs::strip_escapes(&printed);
        // A REPL echoes each line after a prompt, as it comes to it.
        let last_of_several = sent.trim().rsplit_once('\n').map(|(_, last)| last.trim());
        let is_at_last_line =
            last_of_several.is_some_and(|last| printed.trim_end().ends_with(last));
        !sent.trim().starts_with(printed.trim()) && !is_at_last_line
    }
}
