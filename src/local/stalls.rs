//! Why a service does not come up, where that can be known.

use std::{collections::HashSet, time::Duration};

use crate::{
    api::Hint,
    context::Call,
    diagnose::Problem,
    logs::{Colour, Cursor, Layout, Query, Text, Window},
    store::{EndedRun, Record},
    task::{Kind, Name, Reason, State, Timestamp, compile_pattern},
    view::{awaits_input, output},
};

/// How long a server must be silent before an error, or its silence, counts as blocking it.
const STUCK_QUIET: Duration = Duration::from_secs(3);
/// These hold their output back on a pipe, also behind a wrapper that has printed something.
const BUFFERING_PROGRAMS: [&str; 8] = ["perl", "ruby", "lua", "grep", "sed", "awk", "cut", "tr"];

/// Whether more waiting is of no use to a caller who has waited since `first_run`.
pub fn is_stuck(call: &Call, record: &Record, first_run: u32) -> bool {
    is_restarting_now(record, first_run)
        || record.is_held_by_prompt()
        || dependency_at_prompt(call, record).is_some()
        || !blocking_errors(record).is_empty()
        || (has_listener(record)
            && is_quiet_for(record, STUCK_QUIET)
            && may_buffer_ready_line(record))
}

/// The cause, for a caller who has waited since `first_run`.
pub fn hint(call: &Call, record: &Record, first_run: u32) -> Option<Hint> {
    if let Some(Reason::FileChanged(file)) = restarts_by_watch(record).first().and_then(reason)
        && (is_restarting_now(record, first_run) || restarts_at_same_age(record))
    {
        return Some(Hint::RestartLoop { file: file.clone() });
    }
    if let Some(name) = dependency_at_prompt(call, record) {
        return Some(Hint::DependencyAwaitsInput(name));
    }
    if record.spec().kind == Kind::Job || matches!(record.state, State::Ready | State::Stopping) {
        return None;
    }
    if record.is_held_by_prompt() {
        awaits_input(record)
    } else if !blocking_errors(record).is_empty() {
        Some(Hint::StuckOnError)
    } else if may_buffer_ready_line(record) {
        Some(Hint::OutputMayBeBuffered)
    } else {
        awaits_input(record).filter(|_| !has_listener(record))
    }
}

/// The source errors that keep a starting service from listening. A reloader prints such an error
/// and then waits for an edit without exiting, so more waiting would not help.
pub fn blocking_errors(record: &Record) -> Vec<Problem> {
    if record.state != State::Starting || has_listener(record) || !is_quiet_for(record, STUCK_QUIET)
    {
        return Vec::new();
    }
    let causes = output::causes(record, None);
    if causes.iter().any(|cause| cause.line.is_some()) { causes } else { Vec::new() }
}

/// A task at a prompt that `record` waits for, directly or through others that have yet to begin.
fn dependency_at_prompt(call: &Call, record: &Record) -> Option<Name> {
    let awaited = |record: &Record| {
        let has_yet_to_begin = record.state == State::Starting && record.process.is_none();
        if has_yet_to_begin { record.spec().depends_on.clone() } else { Vec::new() }
    };
    let (mut names, mut seen) = (awaited(record), HashSet::new());
    while let Some(name) = names.pop() {
        let dir = call.store().project(&record.project).task_dir(&name);
        if seen.insert(name)
            && let Ok(Some(other)) = dir.read()
        {
            let is_up = other.spec().kind == Kind::Service && other.state != State::Starting;
            if !is_up && other.is_held_by_prompt() {
                return Some(other.name);
            }
            names.extend(awaited(&other));
        }
    }
    None
}

fn has_listener(record: &Record) -> bool {
    record.ports.len() > record.listeners.side_ports.len()
}

fn is_quiet_for(record: &Record, span: Duration) -> bool {
    !record.is_younger_than(span)
        && record.output().last_output_at().is_none_or(|at| Timestamp::now().since(at) >= span)
}

/// Whether an idle run may have written its `ready_log` line into a buffer of its own.
fn may_buffer_ready_line(record: &Record) -> bool {
    let spec = record.spec();
    let is_awaited = matches!(record.state, State::Starting | State::Unhealthy) && !spec.pty;
    let pattern = spec.ready_log.as_ref().filter(|_| is_awaited && record.process.is_some());
    let Some(Ok(pattern)) = pattern.map(|it| compile_pattern("ready_log", it)) else {
        return false;
    };
    let reader = record.output();
    let is_stdout_empty = || {
        let page = reader.query(&Query {
            window: Window::Last { from: record.log_start, until: None },
            lines: 1,
            max_bytes: 1024,
            grep: None,
            context: 0,
            layout: Layout::Split,
            timestamps: false,
            colour: Colour::Drop,
        });
        matches!(page.text, Text::Split { stdout, .. } if stdout.is_empty())
    };
    let programs = || record.processes().unwrap_or_default().into_iter().map(|it| it.program());
    let is_known_to_buffer =
        || programs().any(|program| BUFFERING_PROGRAMS.iter().any(|name| program.is_named(name)));
    is_quiet_for(record, STUCK_QUIET / 3)
        && reader.find(&pattern, Cursor::at(&record.log, record.log_start)).line.is_none()
        && (is_stdout_empty() || is_known_to_buffer())
        && !record.is_busy()
}

fn reason(ended: &EndedRun) -> Option<&Reason> {
    ended.end.reason.as_ref()
}

/// The runs that `watch` has ended one after another up to the live one, newest first.
fn restarts_by_watch(record: &Record) -> &[EndedRun] {
    let is_by_watch =
        |it: &&EndedRun| it.end.is_replaced && matches!(reason(it), Some(Reason::FileChanged(_)));
    let restarts = if record.state.is_alive() { record.restarts as usize } else { 0 };
    &record.history[..record.history.iter().take(restarts).take_while(is_by_watch).count()]
}

/// Nobody tells who wrote a file. But a caller who waits is not editing, and nobody edits this fast.
fn is_restarting_now(record: &Record, first_run: u32) -> bool {
    const RAPID_ROUNDS: usize = 8;
    const RAPID_SPAN: Duration = Duration::from_secs(10);
    let ends = restarts_by_watch(record);
    let is_recent = |it: &EndedRun| Timestamp::now().since(it.started_at) < RAPID_SPAN;
    let is_twice_by_one_file = matches!(ends, [last, before, ..]
        if before.run >= first_run && reason(last) == reason(before));
    is_twice_by_one_file || ends.get(RAPID_ROUNDS - 1).is_some_and(is_recent)
}

/// A task that writes the file does so at the same point of each start, and an editor keeps no time.
fn restarts_at_same_age(record: &Record) -> bool {
    const ROUNDS: usize = 3;
    /// Below this, a script's edits are as regular.
    const SHORTEST_RUN: Duration = Duration::from_secs(1);
    let Some(ends) = restarts_by_watch(record).get(..ROUNDS) else { return false };
    let ages = || ends.iter().map(|it| it.duration().unwrap_or_default());
    let shortest = ages().min().unwrap_or_default();
    let limit = shortest + shortest / 4;
    shortest >= SHORTEST_RUN
        && ages().chain([Timestamp::now().since(record.started_at)]).all(|age| age <= limit)
}
