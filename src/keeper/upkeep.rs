//! What a keeper attends to whatever the phase: a slow tick, and the task's watched files.

use std::{
    future::pending,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use tokio::{sync::watch, time::timeout};

use super::{
    driver::Keeper,
    lifecycle::{Event, Occasion},
};
use crate::{
    os,
    store::EventKind,
    task::{Reason, State},
    watch::TreeWatcher,
};

/// The only timer of an idle keeper. With a stop that takes its usual 5 s, still under 10 s.
const TICK: Duration = Duration::from_millis(4800);
const SHORTEST_TICK: Duration = Duration::from_millis(50);
/// A save or a checkout is a burst of changes, and makes one restart.
const DEBOUNCE: Duration = Duration::from_millis(100);
const LONGEST_BURST: Duration = Duration::from_secs(3);

/// Never returns.
pub async fn attend(keeper: &Rc<Keeper>) {
    tokio::join!(tick(keeper), follow_watched_files(keeper));
}

async fn tick(keeper: &Rc<Keeper>) {
    let mut redefinitions = keeper.redefinitions.subscribe();
    loop {
        let idle_timeout = keeper.spec().idle_timeout;
        let pause = idle_timeout.map_or(TICK, |it| (it.duration() / 4).clamp(SHORTEST_TICK, TICK));
        tokio::select! {
            () = os::doze(pause) => {}
            _ = redefinitions.changed() => continue,
        }
        if keeper.is_unsaved() {
            let _ = keeper.save();
        }
        if let Some(run) = keeper.run() {
            run.attention.wake();
            keeper.notice_desertion(None);
        }
        let is_stopping = keeper.record().state == State::Stopping;
        if let Some(reason) = reason_to_stop(keeper).filter(|_| !is_stopping && !keeper.is_over()) {
            keeper.handle(Event::Stop { reason: reason.clone(), signal: None });
            keeper
                .dir
                .record_event(&keeper.record(), EventKind::Note(format!("was stopped: {reason}")));
        }
    }
}

fn reason_to_stop(keeper: &Keeper) -> Option<Reason> {
    let idle_timeout = keeper.spec().idle_timeout.filter(|_| keeper.is_up());
    if keeper.record().project.try_exists().is_ok_and(|exists| !exists) {
        Some(Reason::ProjectDeleted)
    } else if keeper.dir.is_removed() {
        Some(Reason::StateDeleted)
    } else {
        let limit = idle_timeout.filter(|limit| keeper.idle.measure(keeper) >= limit.duration())?;
        Some(Reason::Idle(limit))
    }
}

async fn follow_watched_files(keeper: &Rc<Keeper>) {
    let mut redefinitions = keeper.redefinitions.subscribe();
    let wanted = || (keeper.spec().cwd.clone(), keeper.spec().watch.clone());
    loop {
        let (root, globs) = wanted();
        tokio::select! {
            () = restart_on_change(keeper, &root, &globs) => {}
            _ = redefinitions.wait_for(|()| wanted() != (root.clone(), globs.clone())) => {}
        }
    }
}

async fn restart_on_change(keeper: &Rc<Keeper>, root: &Path, globs: &[String]) {
    if globs.is_empty() {
        return pending().await;
    }
    let note = |text: String| keeper.dir.record_event(&keeper.record(), EventKind::Note(text));
    let (sender, mut changes) = watch::channel(PathBuf::new());
    let watcher = match TreeWatcher::new(root, globs, move |path| drop(sender.send(path.into()))) {
        Ok(watcher) => watcher,
        Err(error) => {
            note(format!("cannot watch its files: {error}"));
            return pending().await;
        }
    };
    watcher.degraded().into_iter().for_each(|why| note(format!("notices changes late: {why}")));
    while changes.changed().await.is_ok() {
        let burst = async { while let Ok(Ok(())) = timeout(DEBOUNCE, changes.changed()).await {} };
        let _ = timeout(LONGEST_BURST, burst).await;
        let path = changes.borrow_and_update().clone();
        let reason =
            Reason::FileChanged(path.strip_prefix(root).unwrap_or(&path).display().to_string());
        keeper.handle(Event::Restart { reason, occasion: Occasion::Automatic });
    }
    pending().await
}
