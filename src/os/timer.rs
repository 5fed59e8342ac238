//! A sleep for a process that has nothing else to do.

use std::time::Duration;

use tokio::{net::unix::pipe::Receiver, time::sleep};

use super::native;

/// Sleeps with a single wake-up, where the system has timers to wait on. Tokio's own sleep wakes
/// the process at each level of its timer wheel.
///
/// `length` must not be zero, which would disarm such a timer.
pub async fn sleep_without_wakeups(length: Duration) {
    // The checked form refuses a timer, which can be awaited as a pipe is.
    match native::timer(length).and_then(Receiver::from_owned_fd_unchecked) {
        Ok(timer) => drop(timer.readable().await),
        Err(_) => sleep(length).await,
    }
}
