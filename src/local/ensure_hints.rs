//! What an ensure tells its caller to do, and the signs that more waiting is of no use.

use std::time::Duration;

use super::listeners;
use crate::{
    api::Hint,
    context::{Call, moved_dependency},
    diagnose::Problem,
    os,
    store::Record,
    task::{Kind, Reason, State, Timestamp},
    view::{output, still_running},
};

/// How long a server must be silent after an error before the error counts as blocking it.
pub const STUCK_QUIET: Duration = Duration::from_secs(3);

pub fn hint(call: &Call, record: &Record) -> Option<Hint> {
    let exit = record.ended_run(record.run).and_then(|ended| ended.end.exit);
    if record.pending_restart.is_some() {
        return restart_hint(record);
    }
    if let Some(name) = moved_dependency(call, record) {
        return Some(Hint::DependencyMoved(name.clone()));
    }
    if let Some(file) = restart_loop(record) {
        return Some(Hint::RestartLoop { file: file.into() });
    }
    Some(match (record.spec().kind, record.state) {
        (Kind::Job, state) if state.is_alive() => still_running(call, record),
        (_, State::Starting) if !blocking_errors(record).is_empty() => Hint::StuckOnError,
        (_, State::Starting | State::Stopping) => {
            Hint::StillWaiting { what: record.waiting_for.clone() }
        }
        (Kind::Service, State::Completed) => {
            Hint::ExitedInstead { may_be_in_background: !os::has_subreaper() }
        }
        _ if let Some(hint) = listeners::hint(call, record) => hint,
        (_, State::Failed) if exit.is_some_and(|exit| exit.code() == Some(127)) => {
            Hint::ProgramNotFound
        }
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

/// The source errors that keep a starting service from listening. A reloader prints such an error
/// and then waits for an edit without exiting, so more waiting would not help.
pub fn blocking_errors(record: &Record) -> Vec<Problem> {
    let is_quiet = || {
        record
            .output()
            .last_output_at()
            .is_some_and(|at| at >= record.started_at && Timestamp::now().since(at) >= STUCK_QUIET)
    };
    let has_listener = record.ports.len() > record.listeners.side_ports.len();
    if record.state != State::Starting || has_listener || !is_quiet() {
        return Vec::new();
    }
    let causes = output::causes(record, None);
    if causes.iter().any(|cause| cause.line.is_some()) { causes } else { Vec::new() }
}

/// The last file for which `watch` has restarted a task again and again, with no rest in between.
pub fn restart_loop(record: &Record) -> Option<&str> {
    const ROUNDS: usize = 8;
    const SPAN: Duration = Duration::from_secs(10);
    let ends = record.history.get(..ROUNDS).filter(|_| record.restarts as usize >= ROUNDS)?;
    let is_looping = ends.iter().all(|it| it.end.is_replaced)
        && Timestamp::now().since(ends.last()?.started_at) < SPAN;
    match &ends[0].end.reason {
        Some(Reason::FileChanged(file)) if is_looping && record.state.is_alive() => Some(file),
        _ => None,
    }
}
