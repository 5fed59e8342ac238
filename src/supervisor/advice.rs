//! What an ensure tells its caller to do, and the signs that more waiting is of no use.

use std::time::Duration;

use super::{Call, definition, output};
use crate::{
    diagnose::Problem,
    os,
    store::Record,
    task::{Kind, Reason, State, Timestamp},
};

/// Time for a server to carry on after an error that it can live with.
pub const STUCK_QUIET: Duration = Duration::from_secs(3);

pub fn hint(call: &Call, record: &Record) -> Option<String> {
    let exit = record.ended_run(record.run).and_then(|ending| ending.end.exit);
    if let Some(name) = definition::moved_dependency(call, record) {
        return Some(format!(
            "It was given a port that {name} has since left; force restarts it with the new one."
        ));
    }
    if let Some(file) = churn(record) {
        return Some(format!(
            "It keeps restarting, last since {file} changed; if it writes that file, leave it out of watch."
        ));
    }
    let advice = match (record.spec().kind, record.state) {
        (Kind::Job, state) if state.is_alive() => {
            return Some(super::run::still_running(call, record));
        }
        (_, State::Starting) if !stuck_on(record).is_empty() => {
            "It printed an error and has not come up; fix that, then ensure it again."
        }
        (_, State::Starting | State::Stopping) => {
            let what = record.waiting_for.as_deref().unwrap_or("a verdict");
            return Some(format!(
                "Still waiting for {what}; task_wait with until \"ready\" waits on."
            ));
        }
        (Kind::Service, State::Completed) if !os::has_subreaper() => {
            "It exited with 0; if it went into the background, run it in the foreground instead, and if it is meant to end, use task_run."
        }
        (Kind::Service, State::Completed) => {
            "It exited instead of staying up; task_run is for commands that end."
        }
        (_, State::Running) if record.lacks_listener() => {
            "It listens on no port; task_check shows why."
        }
        (_, State::Failed) if exit.is_some_and(|exit| exit.code() == Some(127)) => {
            "A program was not found; install it, or give its path."
        }
        _ if call.declarations().error.is_some() && record.definition.source.is_some() => {
            "The task file is invalid, so its last good definitions apply; task_list shows the error."
        }
        _ => return None,
    };
    Some(advice.into())
}

/// The errors in its source on which a service has stopped without ending, as a reloader does.
pub fn stuck_on(record: &Record) -> Vec<Problem> {
    let is_quiet = || {
        record
            .output()
            .last_output_at()
            .is_some_and(|at| at >= record.started_at && Timestamp::now().since(at) >= STUCK_QUIET)
    };
    if record.state != State::Starting || !record.ports.is_empty() || !is_quiet() {
        return Vec::new();
    }
    let causes = output::causes(record, None);
    if causes.iter().any(|cause| cause.line.is_some()) { causes } else { Vec::new() }
}

/// The last file for which `watch` has restarted a task again and again, with no rest in between.
pub fn churn(record: &Record) -> Option<&str> {
    const ROUNDS: usize = 8;
    const SPAN: Duration = Duration::from_secs(10);
    let ends = record.history.get(..ROUNDS).filter(|_| record.restarts as usize >= ROUNDS)?;
    let is_churning = ends.iter().all(|it| it.end.is_replaced)
        && Timestamp::now().since(ends.last()?.started_at) < SPAN;
    match &ends[0].end.reason {
        Some(Reason::FileChanged(file)) if is_churning && record.state.is_alive() => Some(file),
        _ => None,
    }
}
