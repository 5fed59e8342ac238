//! Waiting until a task serves HTTP, on behalf of a request to its named URL.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    ensure::{STALL_POLL, dependency_failed},
    stalls::is_stuck,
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
    /// It has ended, is stuck, or has no URL. With its last lines.
    Unavailable(Box<Task>, String),
}

/// Waits while the task is starting, restarting or stopping, and starts nothing.
pub async fn await_serving(call: &Call, dir: &TaskDir, record: Record) -> Result<Serving> {
    let has_verdict =
        |record: &Record| matches!(record.state, State::Ready | State::Running | State::Unhealthy);
    let is_serving = |record: &Record| has_verdict(record) && record.url.is_some();
    let (first_run, deadline) = (record.target_run(), Instant::now() + LONGEST_WAIT);
    let mut waiter = RunWaiter::new(call, dir.clone(), record, deadline);
    let mut listener_deadline = Instant::now() + LISTENER_WAIT;
    while !is_serving(waiter.record())
        && !waiter.is_over()
        && Instant::now() < deadline.min(listener_deadline)
    {
        waiter.next_within(Interest::Readiness, STALL_POLL).await?;
        if !has_verdict(waiter.record()) {
            if is_stuck(call, waiter.record(), first_run) {
                break;
            }
            listener_deadline = Instant::now() + LISTENER_WAIT;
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
