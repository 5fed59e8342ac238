//! Waiting for a slot in a queue, and holding it until the run has ended.
//!
//! A waiter connects to the sockets of the places just ahead of it, and sends nothing. A connection
//! closes when that job ends, when its keeper is killed, or when it has moved up itself.

use std::{io, time::Duration};

use futures_util::future::select_all;
use tokio::time::sleep;

use super::{
    live_task::LiveTask,
    membership::{Ahead, Membership, SOCKET, accept_waiters, until_closed},
    process,
};
use crate::{
    os,
    store::Place,
    task::{End, Reason, State},
};

/// A place is held for an instant before it has a socket.
const SOCKET_RETRY: Duration = Duration::from_millis(20);

/// Joins the task's queue, if it has one. True if the run may start at once.
pub fn enter_at_once(task: &LiveTask) -> bool {
    advance(task).is_ok_and(|ahead| ahead.is_none())
}

/// Returns when the run holds a slot, or has no queue.
pub async fn await_slot(task: &LiveTask) -> Result<(), End> {
    let waiting = async {
        while let Some((ahead, slots)) = advance(task)? {
            task.publish();
            match ahead.abandoned.first().filter(|_| ahead.live.len() < slots) {
                Some(place) => clear(place).await?,
                None => await_change(task, &ahead, slots).await?,
            }
        }
        Ok(())
    };
    waiting.await.map_err(|cause: io::Error| {
        End::because(State::Failed, Reason::CannotQueue(cause.to_string()))
    })
}

/// Records how to find the run's processes, for the next job to end them if this keeper is killed.
pub fn note_run(task: &LiveTask) -> io::Result<()> {
    let mut membership = task.queue.borrow_mut();
    let Some(Membership { job, held, .. }) = &mut *membership else { return Ok(()) };
    job.run = Some(task.record().as_lost_run());
    held.place.describe(job)
}

/// Frees the slot or the place. The run must have no process left.
pub fn leave(task: &LiveTask) {
    task.queue.take().into_iter().for_each(|membership| membership.held.leave());
    task.change(|record| record.is_queued = false);
}

/// Joins the queue or moves up in it, and records how the run stands. Gives what is ahead of it and
/// the number of slots, or `None` once it may start.
fn advance(task: &LiveTask) -> io::Result<Option<(Ahead, usize)>> {
    let (ahead, slots, waiting_for) = {
        let mut membership = task.queue.borrow_mut();
        let membership = match (&mut *membership, task.config().queue.clone()) {
            (Some(membership), _) => membership,
            (empty, Some(config)) => empty.insert(Membership::join(
                task.dir.store(),
                &task.record(),
                &task.outer_places(),
                config,
            )?),
            (_, None) => return Ok(None),
        };
        let (ahead, slots) = (membership.ahead()?, membership.slots);
        let waiting_for = if ahead.live.len() >= slots {
            Some(membership.describe_wait(&ahead.live))
        } else {
            let queue = &membership.job.queue;
            ahead
                .abandoned
                .first()
                .map(|_| format!("the end of what a lost job left in the queue {queue}"))
        };
        if task.record().is_queued && task.record().waiting_for != waiting_for {
            membership.wake_those_behind()?;
        }
        (ahead, slots, waiting_for)
    };
    let is_queued = waiting_for.is_some();
    task.change(|record| (record.is_queued, record.waiting_for) = (is_queued, waiting_for));
    if is_queued { Ok(Some((ahead, slots))) } else { note_run(task).map(|()| None) }
}

/// Returns when something may have changed ahead of the run.
async fn await_change(task: &LiveTask, ahead: &Ahead, slots: usize) -> io::Result<()> {
    // The first in line thus watches every holder, and each other waiter the one before it.
    let mut connections = Vec::new();
    for place in ahead.live.iter().rev().take(slots) {
        match os::connect_in(place.path(), SOCKET).await {
            Ok(connection) => connections.push(Box::pin(until_closed(connection))),
            Err(_) => {
                sleep(SOCKET_RETRY).await;
                return Ok(());
            }
        }
    }
    // A change from before the connections were made has closed none of them.
    let now = task.queue.borrow().as_ref().map(Membership::ahead).transpose()?;
    if now.as_ref() == Some(ahead) {
        select_all(connections).await;
    }
    Ok(())
}

/// Ends what the job in `place` has left alive. Until then, others see its slot as taken.
async fn clear(place: &Place) -> io::Result<()> {
    let Some(held) = place.take_over()? else { return Ok(()) };
    let _waiters = accept_waiters(place);
    if let Some(run) = place.job().and_then(|job| job.run) {
        process::end_survivors(&run, None).await;
    }
    for inner in place.inner_places() {
        Box::pin(clear(&inner)).await?;
    }
    held.leave();
    Ok(())
}
