//! Waiting for something to happen to a task.

use regex::Regex;
use tokio::time::Instant;

use super::{ensure_hints::restart_hint, listeners, stalls};
use crate::{
    api::{
        DEFAULT_WAIT_SECS, Hint, Outcome, QUIET, Task, Until, Wait, Waited, deadline, parse_cursor,
    },
    context::{Call, RunEnd, RunWaiter},
    error::Result,
    keeper::{self, Interest},
    logs::Cursor,
    store::{Record, TaskDir},
    task::{Kind, State, Timestamp},
};

pub async fn wait(call: &Call, request: &Wait) -> Result<Waited> {
    let (pattern, deadline) = (request.pattern()?, deadline(request.wait_secs, DEFAULT_WAIT_SECS)?);
    let (dir, mut record) = call.find_started(&request.name).await?;
    let cursor = parse_cursor(request.cursor.as_deref(), &record)?;
    if request.until() == Until::Ready && matches!(record.state, State::Ready | State::Running) {
        record = keeper::look(&dir).await?.unwrap_or(record);
    }
    let first_run = record.target_run();
    let mut waiter = RunWaiter::new(call, dir.clone(), record, deadline);
    let outcome = match (request.until(), pattern) {
        (_, Some(pattern)) => match until_match(&mut waiter, &pattern, cursor).await? {
            Some((line, resume)) => {
                let record = waiter.into_record();
                call.mark_end_reported(RunEnd::of_current(&dir, &record));
                return Ok(Waited::matched(Task::of(call, &record), &line, resume));
            }
            None => None,
        },
        (Until::Ready, _) if !waiter.await_pending_restart().await? => None,
        (Until::Ready, _) => {
            while waiter.record().state != State::Ready && waiter.next(Interest::Readiness).await? {
            }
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
    let record = waiter.into_record();
    let mut waited = answer(call, &dir, &record, outcome, cursor);
    if request.until() == Until::Ready {
        let hint = || restart_hint(&record).or_else(|| listeners::hint(call, &record));
        let stall = stalls::hint(call, &record, first_run).map(|hint| call.word(hint));
        waited.hint = stall.or(waited.hint).or_else(|| Some(call.word(hint()?)));
    }
    let Task { kind, state, ports, .. } = &waited.task;
    let serves_nothing = (*kind, *state) == (Kind::Service, State::Running) && ports.is_empty();
    if request.until() == Until::Ready && outcome == Outcome::Timeout && serves_nothing {
        waited.hint.get_or_insert_with(|| call.word(Hint::NeverReady));
    }
    Ok(waited)
}

/// The answer to a wait for the end of `run`, if that has come. It waits for nothing.
pub fn ended_wait(
    call: &Call,
    dir: TaskDir,
    record: Record,
    run: u32,
    from: Option<Cursor>,
) -> Option<Waited> {
    let waiter = RunWaiter::new(call, dir.clone(), record, Instant::now()).of_run(run);
    waiter.is_over().then(|| answer(call, &dir, &waiter.into_record(), Outcome::Exited, from))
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

fn answer(
    call: &Call,
    dir: &TaskDir,
    record: &Record,
    outcome: Outcome,
    from: Option<Cursor>,
) -> Waited {
    call.mark_end_reported(RunEnd::of_current(dir, record));
    Waited::of(call, Task::of(call, record), record, outcome, from)
}
