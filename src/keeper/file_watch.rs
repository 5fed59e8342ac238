//! Restarts the task when a file that its `watch` globs match has changed.

use std::{
    future::pending,
    path::{Path, PathBuf},
    rc::Rc,
    thread,
    time::Duration,
};

use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};

use super::{
    driver::Keeper,
    lifecycle::{Event, Occasion},
    live_task::WatchedFiles,
};
use crate::{
    error::{Error, Result},
    task::Reason,
    watch::TreeWatcher,
};

/// A save or a checkout is a burst of changes, and makes one restart.
const DEBOUNCE: Duration = Duration::from_millis(100);
const LONGEST_BURST: Duration = Duration::from_secs(3);

/// Never returns.
pub async fn run(keeper: &Rc<Keeper>) {
    let task = &keeper.task;
    let mut redefinitions = task.redefinitions.subscribe();
    loop {
        let files = task.files_to_watch();
        tokio::select! {
            () = async { restart_on_change(keeper, &files).await; pending().await } => {}
            _ = redefinitions.wait_for(|()| task.files_to_watch() != files) => {}
        }
        task.set_watched(WatchedFiles::default());
    }
}

async fn restart_on_change(keeper: &Rc<Keeper>, files: &WatchedFiles) {
    if files.globs.is_empty() {
        return;
    }
    let task = &keeper.task;
    let (sender, mut changes) = watch::channel(PathBuf::new());
    let watcher = start_watcher(files.clone(), sender).await;
    task.set_watched(files.clone());
    let mut watcher = match watcher {
        Ok(watcher) => watcher,
        Err(error) => return task.note(format!("cannot watch its files: {error}")),
    };
    loop {
        tokio::select! {
            why = watcher.next_degradation() => task.note(format!("notices changes late: {why}")),
            Ok(()) = changes.changed() => {
                let path = last_of_burst(&mut changes).await;
                let shown = path.strip_prefix(&files.root).unwrap_or(&path).display().to_string();
                let reason = Reason::FileChanged(shown);
                keeper.handle(Event::Restart { reason, occasion: Occasion::Automatic });
            }
        }
    }
}

/// A new watcher walks the whole tree, so it is made on a thread of its own.
async fn start_watcher(
    files: WatchedFiles,
    changes: watch::Sender<PathBuf>,
) -> Result<TreeWatcher> {
    let (sender, started) = oneshot::channel();
    let start = move || {
        let on_change = move |path: &Path| drop(changes.send(path.into()));
        let _ = sender.send(TreeWatcher::new(&files.root, &files.globs, on_change));
    };
    thread::Builder::new().spawn(start).map_err(|cause| Error::io("start a thread", &cause))?;
    started.await.map_err(|_| Error::internal("the scan of the files was cut short"))?
}

async fn last_of_burst(changes: &mut watch::Receiver<PathBuf>) -> PathBuf {
    let burst = async { while let Ok(Ok(())) = timeout(DEBOUNCE, changes.changed()).await {} };
    let _ = timeout(LONGEST_BURST, burst).await;
    changes.borrow_and_update().clone()
}
