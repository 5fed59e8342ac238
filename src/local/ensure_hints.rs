//! What the start of a task tells its caller to do.

use super::{listeners, stalls, terminal_path, unused_python};
use crate::{
    api::{EnsureStatus, Hint},
    context::{Call, moved_dependency},
    os,
    store::Record,
    task::{Kind, State},
    view::{missing_program, runs_elsewhere, unfinished_job},
};

/// With more live tasks than this, a start does not look among them for its own command.
const MAX_COMPARED: usize = 100;

/// `status` is what the call did, and `first_run` the run that it began to wait for.
pub async fn hint(
    call: &Call,
    record: &Record,
    status: EnsureStatus,
    first_run: u32,
) -> Option<Hint> {
    if let Some(hint) = runs_elsewhere(record) {
        return Some(hint);
    }
    if record.pending_restart.is_some() {
        return restart_hint(record);
    }
    if let Some(name) = moved_dependency(call, record) {
        return Some(Hint::DependencyMoved(name.clone()));
    }
    Some(match (record.spec().kind, record.state) {
        _ if let Some(hint) = stalls::hint(call, record, first_run) => match hint {
            // A server that reloads stays up after a failed import.
            Hint::StuckOnError if status != EnsureStatus::AlreadyRunning => {
                unused_python::hint(call, record).await.unwrap_or(hint)
            }
            _ => hint,
        },
        _ if let Some(hint) = after_start(call, record, status).await => hint,
        (Kind::Job, state) if state.is_alive() => unfinished_job(call, record),
        (_, State::Starting | State::Stopping) => {
            Hint::StillWaiting { what: record.waiting_for.clone() }
        }
        (Kind::Service, State::Completed) => {
            Hint::ExitedInstead { may_be_in_background: !os::has_subreaper() }
        }
        _ if let Some(hint) = listeners::hint(call, record) => hint,
        _ if let Some(hint) = missing_program(record, &[]) => hint,
        _ if call.declarations().error.is_some() && record.definition.source.is_some() => {
            Hint::InvalidTaskFile
        }
        _ => return None,
    })
}

/// Why the run is still the old one, although a restart was asked for.
pub fn restart_hint(record: &Record) -> Option<Hint> {
    match &record.pending_restart {
        Some(restart) => Some(Hint::RestartPending { what: restart.waiting_for.clone() }),
        None => record.restart_blocked_by.clone().map(Hint::RestartBlocked),
    }
}

/// What only the call that started the run can know, or needs to hear.
pub async fn after_start(call: &Call, record: &Record, status: EnsureStatus) -> Option<Hint> {
    if status == EnsureStatus::AlreadyRunning {
        return None;
    }
    if let Some(hint) = unused_python::hint(call, record).await {
        return Some(hint);
    }
    if record.ended_run(record.run).is_some_and(|it| it.end.state == State::Failed) {
        let folders = terminal_path::of_run(call, &record.name, record.spec()).await;
        if let Some(hint) = missing_program(record, &folders) {
            return Some(hint);
        }
    }
    if let Some(hint) = dependency_elsewhere(call, record) {
        return Some(hint);
    }
    let is_new = status == EnsureStatus::Started && record.state != State::Completed;
    is_new.then(|| same_command(call, record))?
}

fn dependency_elsewhere(call: &Call, record: &Record) -> Option<Hint> {
    let read = |name| call.state().task_dir(name).read().ok()?;
    record.upstream_ports.keys().filter_map(read).find_map(|other| runs_elsewhere(&other))
}

/// A live service with the same command and directory. Two entries of a task file are meant to be two.
fn same_command(call: &Call, record: &Record) -> Option<Hint> {
    let words = |record: &Record| shlex::split(&record.spec().command.to_string());
    let own_words = words(record)?;
    let is_twin = |other: &Record| {
        other.name != record.name
            && other.stays_alive()
            && other.spec().kind == Kind::Service
            && other.spec().cwd == record.spec().cwd
            && (other.definition.source.is_none() || record.definition.source.is_none())
            && words(other).as_ref() == Some(&own_words)
    };
    let mut live = call.state().active_task_dirs().ok()?;
    if live.len() > MAX_COMPARED {
        return None;
    }
    if record.definition.source.is_some() && live.len() > 1 {
        let declared = call.declarations().names().take(MAX_COMPARED);
        let declared: Vec<_> = declared.map(|name| call.state().task_dir(name)).collect();
        live.retain(|dir| !declared.contains(dir));
    }
    let own = call.state().task_dir(&record.name);
    let twin =
        live.iter().filter(|dir| **dir != own).filter_map(|dir| dir.read().ok()?).find(is_twin)?;
    Some(Hint::SameCommandRuns { name: twin.name, url: twin.url })
}
