//! Waiting for the events of one task, for another machine that follows it.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::{
    context::Call,
    error::{Error, ErrorCode, Result},
    keeper::{Follower, Interest},
    store::{Event, Position, Record, TaskDir},
    task::Timestamp,
};

/// A note in the journal changes no state, and so wakes no follower.
const JOURNAL_POLL: Duration = Duration::from_secs(1);
const KEEPER_POLL: Duration = Duration::from_millis(5);

/// The task's events since `since` and after `position`, with its record. Returns when there are
/// any, or when the task is over and all of them are in.
pub async fn next_events(
    call: &Call,
    dir: &TaskDir,
    since: Timestamp,
    position: &mut Position,
) -> Result<(Record, Vec<Event>)> {
    loop {
        dir.project().record_losses();
        let has_keeper = dir.has_keeper()?;
        let record =
            dir.read()?.ok_or_else(|| Error::new(ErrorCode::NotFound, "the task was purged"))?;
        if has_keeper != record.state.is_active() {
            // A keeper writes its status, then the event, and only then leaves.
            sleep(KEEPER_POLL).await;
            continue;
        }
        let mut events = dir.project().events(position);
        events
            .retain(|it| it.name == record.name && it.project == record.project && it.at >= since);
        if !events.is_empty() || !has_keeper {
            return Ok((record, events));
        }
        let mut follower = Follower::new(dir.clone(), record);
        let _ = timeout(JOURNAL_POLL, call.await_change(&mut follower, Interest::State)).await;
    }
}
