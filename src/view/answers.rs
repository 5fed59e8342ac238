//! The answers to a run, a wait and a status.

use super::{missing_program, output};
use crate::{
    api::{
        Details, EnsureStatus, Hint, Outcome, PastRun, Ran, Report, Task, Waited, WakeRoute, legend,
    },
    context::Call,
    error::excerpt,
    logs::Cursor,
    store::{Prompt, Record},
    task::Kind,
};

const RUN_LINES: usize = 40;
/// A wait that ran out is likely to be repeated, so it shows little.
const LINES_WHILE_ALIVE: usize = 10;
const STATUS_LINES: usize = 10;
const STATUS_HISTORY: usize = 5;

impl Ran {
    pub(crate) fn of(call: &Call, status: EnsureStatus, task: Task, record: &Record) -> Self {
        let excerpt = output::excerpt(record, None, RUN_LINES);
        let hint = match record.state.is_alive() {
            true => Some(unfinished_job(call, record)),
            false => missing_program(record, &[]),
        };
        let hint = hint.map(|hint| call.word(hint));
        let (output, cursor) = (excerpt.marked_text(call), excerpt.cursor.to_string());
        Self { status, task, output, cursor, hint }
    }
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
            (None, _) => RUN_LINES,
        };
        let excerpt = output::excerpt(record, from.map(|cursor| cursor.offset()), lines);
        let hint = match (outcome, record.spec().kind) {
            (Outcome::Timeout, Kind::Job) => Some(unfinished_job(call, record)),
            (Outcome::Timeout | Outcome::Quiet, _) => awaits_input(record),
            (Outcome::Exited, _) => missing_program(record, &[]),
            _ => None,
        };
        let (output, cursor) = (excerpt.marked_text(call), excerpt.cursor.to_string());
        Self { outcome, task, output, cursor, hint: hint.map(|hint| call.word(hint)) }
    }

    pub(crate) fn matched(task: Task, line: &str, resume: Cursor) -> Self {
        let (output, cursor) = (excerpt(line, 2000), resume.to_string());
        Self { outcome: Outcome::Matched, task, output, cursor, hint: None }
    }
}

impl Report {
    /// All that the record and the log tell, without measuring any process.
    pub(crate) fn of(task: Task, record: Option<&Record>) -> Self {
        let history = record.iter().flat_map(|it| it.history.iter().take(STATUS_HISTORY).rev());
        let output = record.and_then(|it| output::excerpt(it, None, STATUS_LINES).text);
        Self {
            legend: legend([&task]),
            task: Details {
                summary: task,
                cpu_percent: None,
                memory_bytes: None,
                processes: None,
                log_path: None,
                history: history.map(PastRun::from).collect(),
            },
            output: output.unwrap_or_default(),
            hint: None,
        }
    }
}

pub fn unfinished_job(call: &Call, record: &Record) -> Hint {
    awaits_input(record).unwrap_or_else(|| still_running(call, record))
}

pub fn awaits_input(record: &Record) -> Option<Hint> {
    Some(match record.prompt()? {
        Prompt::Question | Prompt::Possible => Hint::AwaitsInput,
        Prompt::Editor { name, quit } => {
            Hint::InEditor { name, quit: quit.filter(|_| record.spec().pty) }
        }
        Prompt::Pager { name } => Hint::InPager { name },
    })
}

/// How this caller can learn of the end of a job that is still running.
fn still_running(call: &Call, record: &Record) -> Hint {
    // Only the conversation that started the job is woken.
    let has_waker = record.origin.wake.is_some() || call.caller.remote.is_some();
    let is_woken = has_waker && record.origin.conversation == call.caller.conversation;
    let wake = match call.caller.wake {
        WakeRoute::Keeper(_) if !is_woken => WakeRoute::None,
        route => route,
    };
    Hint::UnfinishedJob { is_queued: record.is_queued, wake }
}
