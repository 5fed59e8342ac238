//! The `stop_command` of a run whose keeper was killed.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use tokio::time::timeout;

use super::{
    helper::{outcome, quoting_output},
    reaper::Reaper,
    sweep::stop_command_limit,
};
use crate::{
    keeper::environment::Variables,
    os::{self, MARKER_VARIABLE, Terminal},
    task::{Exit, Signal, Spec},
};

/// Runs it in a keeper, before the task's next run.
pub async fn stop_before_start(
    reaper: &Reaper,
    text: &str,
    variables: Variables,
    spec: &Spec,
) -> Result<(), String> {
    let secrets = variables.secrets(spec).into();
    reaper.run_capturing(command(text, variables, spec), secrets, stop_command_limit(spec)).await
}

/// Runs it in a caller's process, which has no reaper of its own.
pub async fn stop_without_keeper(
    text: &str,
    variables: Variables,
    spec: &Spec,
) -> Result<(), String> {
    let secrets = variables.secrets(spec).into();
    let run = |command| run_within(command, stop_command_limit(spec));
    quoting_output(command(text, variables, spec), secrets, run).await
}

/// It is no part of a run, so no sweep must end it.
fn command(text: &str, mut variables: Variables, spec: &Spec) -> Command {
    variables.remove(MARKER_VARIABLE);
    variables.shell(text, &spec.cwd)
}

async fn run_within(mut command: Command, limit: Duration) -> Result<(), String> {
    os::isolate(command.stdin(Stdio::null()), Terminal::None);
    let spawned = tokio::process::Command::from(command).spawn();
    let mut child = spawned.map_err(|cause| format!("could not start: {cause}"))?;
    let status = timeout(limit, child.wait()).await.ok().and_then(Result::ok);
    // It has an id only while it is not reaped, and so the group is still its own.
    if let Some(pid) = child.id() {
        let _ = os::signal_group(pid, Signal::KILL.number());
    }
    outcome(status.and_then(|it| Some(Exit::from(os::Reaped::of(it)?))), limit)
}
