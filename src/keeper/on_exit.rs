//! What follows the end of a run: the task's `on_exit`, and the waking of its agent.

use std::{path::Path, rc::Rc, time::Duration};

use tokio::time::sleep;

use super::{environment::Variables, live_task::LiveTask, process::Reaper};
use crate::{
    os::MARKER_VARIABLE,
    store::{EndedRun, Event, EventKind, Mark, Record, Wake},
    task::{End, Kind, Name, State},
};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Time for an agent that is waiting anyway to read the end, which makes a wake needless.
pub const WAKE_DELAY: Duration = Duration::from_secs(1);

/// Whether the end of the record's current run is something to tell an agent.
pub fn is_worth_announcing(record: &Record) -> bool {
    match record.ended_run(record.run).map(|ended| ended.end.state) {
        None | Some(State::Stopped) => false,
        Some(State::Completed) => !(record.origin.is_dependency && record.spec().kind == Kind::Job),
        Some(_) => true,
    }
}

/// `record` is as it was when the run was closed.
pub async fn run(task: Rc<LiveTask>, reaper: Rc<Reaper>, record: Record) {
    let Some(ended) = record.ended_run(record.run) else { return };
    let thread = record.origin.conversation.as_ref().filter(|_| {
        record.origin.wake == Some(Wake::Codex)
            && record.spec().kind == Kind::Job
            && is_worth_announcing(&record)
    });
    if record.spec().on_exit.is_none() && thread.is_none() {
        return;
    }
    let cwd = Some(&*record.spec().cwd).filter(|cwd| cwd.is_dir()).unwrap_or(Path::new("/"));
    let variables = with_outcome(task.variables(), &record, ended);
    let report = |what: &str, outcome: Result<(), String>| {
        if let Err(fault) = outcome {
            task.record_event(&record, EventKind::Note(format!("ended, and {what} {fault}")));
        }
    };
    let on_exit = async {
        let Some(text) = &record.spec().on_exit else { return };
        report("its on_exit", reaper.run(variables.shell(text, cwd), TIMEOUT).await);
    };
    let wake = async {
        let Some(thread) = thread else { return };
        sleep(WAKE_DELAY).await;
        if task.dir.has_mark(Mark::Seen, record.run) || task.is_state_removed() {
            return;
        }
        let mut command = variables.program("codex", cwd);
        command.args(codex_arguments(thread, &record.name, &ended.end));
        report("codex queue", reaper.run(command, TIMEOUT).await);
    };
    tokio::join!(on_exit, wake);
}

/// The message arrives as the user's own words, so it holds nothing that the task could have written.
pub fn codex_arguments(thread: &str, name: &Name, end: &End) -> [String; 5] {
    let message = format!("taskward: the job {:?} {end}. {}", name.as_str(), Event::REMINDER);
    ["queue", "--thread", thread, "--message", &message].map(String::from)
}

fn with_outcome(mut variables: Variables, record: &Record, ended: &EndedRun) -> Variables {
    let end = &ended.end;
    let outcome = [
        ("TASK_NAME", Some(record.name.to_string())),
        ("TASK_RUN", Some(ended.run.to_string())),
        ("TASK_STATE", Some(end.state.to_string())),
        ("TASK_EXIT_CODE", end.exit.and_then(|exit| Some(exit.code()?.to_string()))),
        ("TASK_SIGNAL", end.exit.and_then(|exit| Some(exit.signal()?.to_string()))),
        ("TASK_REASON", end.reason.as_ref().map(ToString::to_string)),
    ];
    for (name, value) in outcome {
        variables.set(name, value.unwrap_or_default());
    }
    // The hook is no part of a run, so the sweep of a run must not end it.
    variables.remove(MARKER_VARIABLE);
    variables
}
