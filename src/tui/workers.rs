//! Work that runs beside the screen, so that no file, keeper or host delays a key.

use std::panic::resume_unwind;

use tokio::{
    sync::mpsc::{self, Receiver, Sender},
    task::{JoinError, JoinSet},
};

use crate::supervisor::off_thread;

/// Workers that send updates of one kind. Each waits while the screen is behind, and all of them
/// end when this is dropped.
pub struct Workers<T> {
    running: JoinSet<()>,
    sender: Sender<T>,
    updates: Receiver<T>,
}

impl<T> Default for Workers<T> {
    fn default() -> Self {
        let (sender, updates) = mpsc::channel(1);
        Self { running: JoinSet::new(), sender, updates }
    }
}

impl<T> Workers<T> {
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(
        &mut self,
        work: impl FnOnce(Sender<T>) -> F,
    ) {
        let work = work(self.sender.clone());
        self.running.spawn(async { drop(off_thread(work).await) });
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> T {
        loop {
            tokio::select! {
                Some(update) = self.updates.recv() => return update,
                Some(ended) = self.running.join_next() => pass_on_panic(ended),
            }
        }
    }

    /// Lets the workers run to their ends, and gives their last updates.
    pub async fn finish(self) -> Vec<T> {
        let Self { running: _running, sender, mut updates } = self;
        drop(sender);
        let mut last = Vec::new();
        while let Some(update) = updates.recv().await {
            last.push(update);
        }
        last
    }
}

/// A screen that went on without one of its workers would show old facts as current.
fn pass_on_panic(ended: Result<(), JoinError>) {
    if let Err(Ok(panic)) = ended.map_err(JoinError::try_into_panic) {
        resume_unwind(panic);
    }
}
