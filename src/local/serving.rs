//! Waiting until a task serves HTTP, on behalf of a request to its named URL.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    ensure::dependency_failed,
    stalls::{STUCK_QUIET, blocking_errors},
};
use crate::{
    api::Task,
    context::{Call, RunWaiter},
    error::Result,
    http::Url,
    keeper::Interest,
    store::{Record, TaskDir},
    task::State,
    view::output,
};

/// How long a task that has its verdict may take to get a URL, as when it reloads itself.
const LISTENER_WAIT: Duration = Duration::from_secs(15);
/// A start is bounded by the `ready_timeout` of the task and its dependencies, but not by their jobs.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const OUTPUT_LINES: usize = 30;

/// Whether a task can take a request.
pub enum Serving {
    At(Url),
    /// It has ended, is stuck on an error, or has no URL. With its last lines.
    Unavailable(Box<Task>, String),
}

/// Waits while the task is starting, restarting or stopping, and starts nothing.
pub async fn await_serving(call: &Call, dir: &TaskDir, record: Record) -> Result<Serving> {
    let has_verdict =
        |record: &Record| matches!(record.state, State::Ready | State::Running | State::Unhealthy);
    let is_serving = |record: &Record| has_verdict(record) && record.url.is_some();
    let mut waiter = RunWaiter::new(call, dir.clone(), record, Instant::now() + LONGEST_WAIT);
    let (began, mut without_verdict_at) = (Instant::now(), Instant::now());
    while !is_serving(waiter.record()) && !waiter.is_over() {
        if !has_verdict(waiter.record()) {
            without_verdict_at = Instant::now();
        }
        let has_changed = waiter.next_within(Interest::Readiness, STUCK_QUIET / 3).await?;
        if without_verdict_at.elapsed() > LISTENER_WAIT
            || began.elapsed() >= LONGEST_WAIT
            || !(has_changed || blocking_errors(waiter.record()).is_empty())
        {
            break;
        }
    }
    let record = waiter.into_record();
    if let Some(url) = record.url.as_ref().filter(|_| has_verdict(&record)) {
        return url.parse().map(Serving::At);
    }
    if record.ended_run(record.run).is_some_and(|it| it.end.blocked_by.is_some()) {
        return Err(dependency_failed(call, &record.name.clone(), dir.clone(), record));
    }
    let output = output::excerpt(&record, None, OUTPUT_LINES).text.unwrap_or_default();
    Ok(Serving::Unavailable(Task::of(call, &record).into(), output))
}
