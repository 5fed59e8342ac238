//! A sleep for a process that has nothing else to do.

use std::time::Duration;

use tokio::{net::unix::pipe::Receiver, time::sleep};

use super::native;

/// Wakes once where the system has timers to wait on. The runtime's wheel wakes at each of its levels.
///
/// `length` must not be zero, which would disarm such a timer.
pub async fn doze(length: Duration) {
    // "Unchecked" admits a timer, which is awaited as a pipe is.
    match native::timer(length).and_then(Receiver::from_owned_fd_unchecked) {
        Ok(timer) => drop(timer.readable().await),
        Err(_) => sleep(length).await,
    }
}
