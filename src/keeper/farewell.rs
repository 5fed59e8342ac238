//! What follows the end of a run: the task's `on_exit`, and the waking of its agent.

use std::{path::Path, rc::Rc, time::Duration};

use tokio::time::sleep;

use super::{driver::Keeper, environment::Variables};
use crate::{
    os::MARKER_VARIABLE,
    store::{EndedRun, Event, EventKind, Mark, Record, Wake},
    task::{End, Kind, Name, State},
};

const LIMIT: Duration = Duration::from_secs(60);
/// Time for an agent that is waiting anyway to read the end, which makes a wake needless.
pub const WAKE_DELAY: Duration = Duration::from_secs(1);

/// Whether the end of the record's current run is something to tell an agent.
pub fn is_news(record: &Record) -> bool {
    match record.ended_run(record.run).map(|ending| ending.end.state) {
        None | Some(State::Stopped) => false,
        Some(State::Completed) => !(record.origin.is_dependency && record.spec().kind == Kind::Job),
        Some(_) => true,
    }
}

/// `record` is as it was when the run was closed.
pub async fn bid(keeper: Rc<Keeper>, record: Record) {
    let Some(ending) = record.ended_run(record.run) else { return };
    let thread = record.origin.conversation.as_ref().filter(|_| {
        record.origin.wake == Some(Wake::Codex)
            && record.spec().kind == Kind::Job
            && is_news(&record)
    });
    if record.spec().on_exit.is_none() && thread.is_none() {
        return;
    }
    let cwd = Some(&*record.spec().cwd).filter(|cwd| cwd.is_dir()).unwrap_or(Path::new("/"));
    let variables = with_outcome(keeper.variables(), &record, ending);
    let report = |what: &str, outcome: Result<(), String>| {
        if let Err(fault) = outcome {
            keeper.dir.record_event(&record, EventKind::Note(format!("ended, and {what} {fault}")));
        }
    };
    let on_exit = async {
        let Some(text) = &record.spec().on_exit else { return };
        report("its on_exit", keeper.children.run(variables.shell(text, cwd), LIMIT).await);
    };
    let wake = async {
        let Some(thread) = thread else { return };
        sleep(WAKE_DELAY).await;
        if keeper.dir.has_mark(Mark::Seen, record.run) || keeper.dir.is_removed() {
            return;
        }
        let mut command = variables.program("codex", cwd);
        command.args(codex_arguments(thread, &record.name, &ending.end));
        report("codex queue", keeper.children.run(command, LIMIT).await);
    };
    tokio::join!(on_exit, wake);
}

/// The message arrives as the user's own words, so it holds nothing that the task could have written.
pub fn codex_arguments(thread: &str, name: &Name, end: &End) -> [String; 5] {
    let message = format!("taskward: the job {:?} {end}. {}", name.as_str(), Event::REMINDER);
    ["queue", "--thread", thread, "--message", &message].map(String::from)
}

fn with_outcome(mut variables: Variables, record: &Record, ending: &EndedRun) -> Variables {
    let end = &ending.end;
    let outcome = [
        ("TASK_NAME", Some(record.name.to_string())),
        ("TASK_RUN", Some(ending.run.to_string())),
        ("TASK_STATE", Some(end.state.to_string())),
        ("TASK_EXIT_CODE", end.exit.and_then(|exit| Some(exit.code()?.to_string()))),
        ("TASK_SIGNAL", end.exit.and_then(|exit| Some(exit.signal()?.to_string()))),
        ("TASK_REASON", end.reason.as_ref().map(ToString::to_string)),
    ];
    for (name, value) in outcome {
        variables.set(name, value.unwrap_or_default());
    }
    // It is no part of a run, and no sweep may take it for one.
    variables.remove(MARKER_VARIABLE);
    variables
}
