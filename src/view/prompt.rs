//! Whether a task stands at a prompt, as far as its output and its processes tell.

use std::time::Duration;

use super::output;
use crate::{
    os,
    store::Record,
    task::{Kind, Timestamp},
};

/// What is followed by this much quiet may be a prompt.
pub const QUIET_AFTER_PROMPT: Duration = Duration::from_millis(100);

/// Whether an idle task has its stdin open, and has stopped in mid-line or after a question.
pub fn awaits_input(record: &Record) -> bool {
    let (spec, reader) = (record.spec(), record.output());
    let reads = spec.interactive || spec.pty || spec.kind == Kind::Service;
    let is_quiet =
        reader.last_output_at().is_some_and(|at| Timestamp::now().since(at) >= QUIET_AFTER_PROMPT);
    let is_asking = || match reader.unfinished() {
        Some(line) => !is_progress(line.trim()),
        None => output::excerpt(record, None, 1).text.is_some_and(|line| is_question(&line)),
    };
    record.state.is_alive() && reads && is_quiet && is_asking() && !is_busy(record)
}

/// An answered prompt stays unfinished on stderr while stdout goes on, so it must also come last.
pub fn ends_in_prompt(record: &Record) -> bool {
    let reader = record.output();
    let (last, _) = reader.raw(reader.end().saturating_sub(1), 1);
    last != b"\n" && reader.unfinished().is_some_and(|line| !is_progress(line.trim()))
}

pub fn is_busy(record: &Record) -> bool {
    os::any_runnable(&record.processes().unwrap_or_default())
}

/// Three dots alone are Python's prompt for the rest of a statement.
fn is_progress(line: &str) -> bool {
    line.ends_with(['.', '%', '…']) && line != "..."
}

fn is_question(line: &str) -> bool {
    let line = line.trim_end().trim_end_matches([':', ']', ')']).to_ascii_lowercase();
    ["?", "y/n", "yes/no"].iter().any(|end| line.ends_with(end))
}
