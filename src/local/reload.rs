//! Applying a changed task file to the tasks of this machine.
//!
//! Several servers may do this at once. Converging is idempotent, and the task lock lets only the
//! first of them announce each change.

use super::{
    converge::{Convergence, Intent},
    stopper::Stopper,
};
use crate::{
    api::EnsureStatus,
    context::{Call, entry_differs, other_owner},
    error::{ErrorCode, Result},
    store::{Event, EventKind, Position, Record, TaskDir, TaskLock},
    task::{Name, Reason, State},
    watch::changed_at,
};

/// Restarts, updates or stops the live tasks that came from the task file, as it now says.
/// Gives the call with the version of the file that was applied last.
pub async fn apply_task_file(mut call: Call) -> Result<Call> {
    while let Some(newer) = apply_until_superseded(&call).await? {
        call = newer;
    }
    Ok(call)
}

/// A stop can take seconds, after which this version of the file must not undo a later one.
async fn apply_until_superseded(call: &Call) -> Result<Option<Call>> {
    let declarations = call.declarations();
    let read = |dir: TaskDir| dir.read().ok()?.map(|record| (dir, record));
    let mut live: Vec<_> = call.state().active_task_dirs()?.into_iter().filter_map(read).collect();
    live.retain(|(_, record)| record.is_reloadable() && is_from_task_file(call, record));
    let removed =
        live.extract_if(.., |(_, record)| declarations.get(&record.name).is_none()).collect();
    // They go first, since a renamed task wants its port back.
    stop_removed(call, removed).await;
    let mut convergence = Convergence::new(call);
    // Dependencies first, so that each is restarted as a reload and keeps its environment.
    live.sort_by_cached_key(|(_, it)| declarations.depth(&it.name));
    for (dir, record) in live {
        let lock = dir.lock().await;
        if let Some(newer) = call.with_newer_task_file() {
            return Ok(Some(newer));
        }

        let Ok(lock) = lock else { continue };
        match convergence.converge_locked(&lock, &record.name, &Intent::Reload).await {
            // The keeper tells what becomes of it.
            Ok(done) if done.record.pending_restart.is_some() => {}
            Ok(done) if done.status == EnsureStatus::Restarted => {
                let note = format!("was restarted: its {} changed", done.changed.join(", "));
                dir.record_event(&done.record, EventKind::Note(note));
            }
            Err(error) if error.code != ErrorCode::NotFound => {
                note_once(call, &lock, &record.name, format!("runs on as it was: {error}"));
            }
            _ => {}
        }
    }
    Ok(None)
}

/// A checkout on another machine may have its task file at the same path.
fn is_from_task_file(call: &Call, record: &Record) -> bool {
    record.definition.source.as_ref() == Some(&call.declarations().path)
        && other_owner(call, record).is_none()
}

async fn stop_removed(call: &Call, removed: Vec<(TaskDir, Record)>) {
    let reason = Reason::EntryRemoved;
    for (dir, record) in &removed {
        if let Ok(lock) = dir.lock().await {
            note_once(call, &lock, &record.name, format!("was stopped: {reason}"));
        }
    }
    let _ = Stopper::new(call, reason, None)
        .stop(removed.into_iter().map(|(dir, _)| dir).collect())
        .await;
}

/// Starts again each task that has only failed since a restart, if its entry has changed again.
/// So a typo that one reload applied is mended by a later one.
pub async fn retry_failed_restarts(call: &Call) {
    let is_due = |record: &Record| {
        let before = record.history.iter().find(|ended| ended.end.state != State::Failed);
        record.state == State::Failed
            && before.is_some_and(|ended| ended.end.is_replaced)
            && is_from_task_file(call, record)
            && entry_differs(call, record)
    };
    for name in call.declarations().names() {
        let dir = call.state().task_dir(name);
        let due_record = || dir.read().ok().flatten().filter(is_due);
        // The record is read again under the lock, since another server may have been quicker.
        if due_record().is_some()
            && let Ok(lock) = dir.lock().await
            && let Some(failed) = due_record()
        {
            // The task stays that of the call which started it, so that an `up` still stops it.
            let mut call = call.clone();
            call.caller.tool_use = failed.origin.tool_use;
            let intent = Intent::as_declared();
            if Convergence::new(&call).converge_locked(&lock, name, &intent).await.is_ok() {
                call.note(name, "was started again: its entry changed after it had failed".into());
            }
        }
    }
}

/// Gives a notice about the locked task, unless a server has given it since its files were saved.
pub fn note_once(call: &Call, lock: &TaskLock, name: &Name, text: String) {
    let declarations = call.declarations();
    let env_files = declarations.get(name).into_iter().flat_map(|spec| &spec.env_file);
    let saved_at = env_files.map(|path| changed_at(path)).fold(declarations.saved_at, Ord::max);
    let record = lock.task_dir().read().ok().flatten();
    let (run, note) = (record.as_ref().map_or(0, |it| it.run), EventKind::Note(text.clone()));
    let is_same =
        |it: &Event| (&it.name, it.run, &it.news) == (name, run, &note) && Some(it.at) >= saved_at;
    match record {
        _ if call.state().events(&mut Position::default()).iter().any(is_same) => {}
        Some(record) => lock.task_dir().record_event(&record, note),
        None => call.note(name, text),
    }
}
