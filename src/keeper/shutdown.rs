//! A shutdown signals every process, and may reach a service a moment before its keeper.

use std::time::Duration;

use tokio::time::timeout;

use super::driver::Keeper;
use crate::task::{Kind, State};

/// How long the keeper of a service that has ended by itself waits for its own signal.
const SIGNAL_LAG: Duration = Duration::from_secs(1);

/// For a keeper whose task is over and that has given up its lock. If it is now told to end, the
/// service's exit came from a shutdown too, and so the record is marked as interrupted.
pub async fn note_late_signal(keeper: &Keeper) {
    let (task, last) = (&keeper.task, keeper.task.record().clone());
    let has_ended_by_itself = matches!(last.state, State::Completed | State::Failed);
    if !(last.spec().kind == Kind::Service && has_ended_by_itself && keeper.has_been_up.get())
        || last.interrupted
        || timeout(SIGNAL_LAG, keeper.told_to_end.notified()).await.is_err()
        || task.is_state_removed()
    {
        return;
    }
    // The holder of the lock may have started another run, whose record must stay as it is.
    if let Ok(_lock) = task.dir.lock().await
        && let Ok(Some(mut record)) = task.dir.read()
        && record.keeper == last.keeper
    {
        record.interrupted = true;
        let _ = task.dir.write(&record);
    }
}
