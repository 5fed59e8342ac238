//! Keeps a call's file work off the thread that serves other clients.

use std::{
    panic::resume_unwind,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use tokio::{sync::Notify, task::spawn_blocking};

/// Awaits `future`, with each poll on a thread that may block. It holds no thread while it waits.
pub async fn off_thread<F: Future<Output: Send> + Send + 'static>(future: F) -> F::Output {
    let (mut future, wakeups) = (Box::pin(future), Arc::new(Wakeups(Notify::new())));
    loop {
        let waker = Waker::from(wakeups.clone());
        let poll = move || (future.as_mut().poll(&mut Context::from_waker(&waker)), future);
        future = match spawn_blocking(poll).await.map_err(|error| error.try_into_panic()) {
            Ok((Poll::Ready(output), _)) => return output,
            Ok((Poll::Pending, future)) => future,
            Err(Ok(panic)) => resume_unwind(panic),
            // The runtime is shutting down.
            Err(Err(_)) => return std::future::pending().await,
        };
        wakeups.0.notified().await;
    }
}

struct Wakeups(Notify);

impl Wake for Wakeups {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
