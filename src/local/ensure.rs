//! Ensuring a task, and waiting for a verdict on it.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    converge::{Converged, Convergence, Intent},
    ensure_hints::hint,
    stalls::{blocking_errors, is_stuck},
};
use crate::{
    api::{DEFAULT_WAIT_SECS, Ensure, EnsureStatus, Ensured, PastRun, Task, deadline},
    context::{Call, RunEnd, RunWaiter},
    error::{Error, ErrorCode, Result},
    keeper::{self, Interest, PendingLook, Request},
    store::{EndedRun, Record, TaskDir},
    task::{Kind, Name, State},
    view::output,
};

/// A check of listeners that was asked for longer ago than this is made again.
const LOOK_LIFETIME: Duration = Duration::from_millis(50);
const OUTPUT_LINES: usize = 20;
/// A stall sends no event, so it is looked for this often.
pub const STALL_POLL: Duration = Duration::from_millis(300);

pub async fn ensure(call: &Call, request: &Ensure) -> Result<Ensured> {
    let (name, given) = (request.name.parse::<Name>()?, request.overlay()?);
    let deadline = deadline(request.wait_secs, DEFAULT_WAIT_SECS)?;
    let mut convergence = Convergence::new(call);
    convergence.skips_dependencies = request.no_deps;
    let lock = call.task_dir_for_start(&name).lock().await?;
    // Usually the task runs already, so its keeper checks the listeners while this process compares
    // the definitions. Only the lock's holder asks early, or a crowd would use up its connections.
    let look = if request.force { None } else { PendingLook::begin(lock.task_dir()).await };
    let asked_at = Instant::now();
    let intent = Intent::Ensure { given, force: request.force };
    let mut converged = convergence.converge_locked(&lock, &name, &intent).await?;
    drop(lock);
    let look = look.filter(|_| {
        convergence.done.values().all(|it| it.status == EnsureStatus::AlreadyRunning)
            && converged.record.spec().kind == Kind::Service
            && converged.record.pending_restart.is_none()
            && asked_at.elapsed() < LOOK_LIFETIME
    });
    if let Some(look) = look
        && let Some(record) = look.finish(&converged.dir, &converged.record).await
        && record.intended_run() == converged.record.intended_run()
    {
        (converged.record, converged.is_checked) = (record, true);
    }

    if converged.status == EnsureStatus::AlreadyRunning {
        // The keeper of a running task no longer waits for its dependencies, so this call does.
        let revived =
            convergence.done.into_values().filter(|it| it.status != EnsureStatus::AlreadyRunning);
        for dependency in
            revived.filter(|it| it.record.spec().kind == Kind::Service).collect::<Vec<_>>()
        {
            let record = await_verdict(call, &dependency, deadline).await?;
            if !record.state.is_alive() {
                return Err(dependency_failed(call, &name, dependency.dir, record));
            }
        }
    }
    verdict(call, converged, deadline).await
}

/// Waits for a verdict on a task that was converged, and puts the answer together.
pub async fn verdict(call: &Call, converged: Converged, deadline: Instant) -> Result<Ensured> {
    let record = await_verdict(call, &converged, deadline).await?;
    let Converged { dir, status, changed, previous, record: at_start, .. } = converged;
    if at_start.pending_restart.is_some() && record.restart_blocked_by.is_some() {
        return Err(dependency_failed(call, &record.name.clone(), dir, record));
    }
    let (status, changed) = match record.pending_restart {
        Some(_) => (EnsureStatus::AlreadyRunning, Vec::new()),
        None => (status, changed),
    };
    // The run before may have been ended, or cleared of its survivors, only since this call began.
    let replaced = at_start.intended_run().checked_sub(1).and_then(|run| record.ended_run(run));
    let names_processes =
        |it: &&EndedRun| status != EnsureStatus::AlreadyRunning && !it.end.processes.is_empty();
    let previous = replaced.filter(names_processes).cloned().or(previous);
    call.suppress_notice(
        previous.as_ref().and_then(|it| RunEnd::of(&dir, &record, it.run)).as_ref(),
    );
    let end = record.ended_run(record.run).filter(|_| !record.restarting).map(|ended| &ended.end);
    if end.is_some_and(|end| end.blocked_by.is_some()) {
        return Err(dependency_failed(call, &record.name.clone(), dir, record));
    }
    let hint = hint(call, &record, status, at_start.target_run()).await.map(|it| call.word(it));
    let has_done_its_job = |state| record.spec().kind == Kind::Job && state == State::Completed;
    let status = if end.is_some_and(|end| !has_done_its_job(end.state)) {
        EnsureStatus::Failed
    } else {
        status
    };
    let is_unchanged = status == EnsureStatus::AlreadyRunning
        && record.state != State::Unhealthy
        && end.is_none()
        && blocking_errors(&record).is_empty()
        && (record.state == State::Ready || record.prompt().is_none());
    let (output, cursor) = if is_unchanged || record.state == State::Ready || record.restarting {
        (None, record.output().end_cursor().to_string())
    } else {
        let excerpt = match record.state.is_alive() {
            true => {
                output::excerpt_after(&output::causes(&record, None), &record, None, OUTPUT_LINES)
            }
            false => output::excerpt(&record, None, OUTPUT_LINES),
        };
        (excerpt.text, excerpt.cursor.to_string())
    };
    call.mark_end_reported(RunEnd::of_current(&dir, &record));
    let (task, previous) = (Task::of(call, &record), previous.as_ref().map(PastRun::from));
    Ok(Ensured { status, changed, task, output, previous, cursor, hint })
}

async fn await_verdict(call: &Call, converged: &Converged, deadline: Instant) -> Result<Record> {
    let mut record = converged.record.clone();
    let is_service = record.spec().kind == Kind::Service;
    if converged.status == EnsureStatus::AlreadyRunning && is_service && !converged.is_checked {
        // The keeper's last probe may be seconds old, so it is asked to probe again.
        record =
            keeper::ask(&converged.dir, &Request::Look).await?.into_record()?.unwrap_or(record);
    }
    let mut waiter = RunWaiter::new(call, converged.dir.clone(), record, deadline);
    waiter.await_pending_restart().await?;
    let has_verdict = |record: &Record| {
        is_service && matches!(record.state, State::Ready | State::Running | State::Unhealthy)
    };
    let interest = if is_service { Interest::Readiness } else { Interest::State };
    while !waiter.is_over() && !has_verdict(waiter.record()) && Instant::now() < deadline {
        waiter.next_within(interest, STALL_POLL).await?;
        if !has_verdict(waiter.record())
            && is_stuck(call, waiter.record(), converged.record.target_run())
        {
            break;
        }
    }
    Ok(waiter.into_record())
}

/// Follows the chain of dependencies from `record` to the one that failed by itself.
pub fn dependency_failed(
    call: &Call,
    dependant: &Name,
    mut dir: TaskDir,
    mut record: Record,
) -> Error {
    const MAX_CHAIN: usize = 1000;
    let is_left_up = record.name == *dependant && record.restart_blocked_by.is_some();
    for _ in 0..MAX_CHAIN {
        call.mark_end_reported(RunEnd::of_current(&dir, &record));
        let blocker = record.history.first().and_then(|ended| ended.end.blocked_by.as_ref());
        let blocker = blocker.filter(|_| !record.state.is_alive());
        let of_restart = record
            .restart_blocked_by
            .as_ref()
            .filter(|_| record.state != State::Unhealthy || record.name == *dependant);
        let next = blocker.or(of_restart).map(|name| dir.project().task_dir(name));
        let Some((Ok(Some(next_record)), next)) = next.map(|dir| (dir.read(), dir)) else {
            break;
        };
        (dir, record) = (next, next_record);
    }
    let outcome = match record.ended_run(record.run) {
        Some(ended) => ended.end.to_string(),
        None => format!("is {}", record.state),
    };
    let reason = record.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let output = output::excerpt(&record, None, OUTPUT_LINES).text;
    let output = output.map(|text| format!(". Its output:\n{text}")).unwrap_or_default();
    let name = &record.name;
    let message = match is_left_up {
        true => format!(
            "{dependant} was not restarted and is still up, since {name} {outcome}{reason}; fix that and restart {dependant} again{output}"
        ),
        false => format!(
            "{dependant} needs {name}, which {outcome}{reason}; fix that and ensure {dependant} again{output}"
        ),
    };
    Error::new(ErrorCode::DependencyFailed, message)
}
