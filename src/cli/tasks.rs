//! The commands that are one tool each.

use std::env;

use tokio::sync::watch;

use super::{
    console::{Console, Exit},
    render,
};
use crate::{
    api::{
        Audience, Ensure, EnsureStatus, Ensured, Input, List, Operation, Outcome, Run, Status,
        Stop, Task, Until, Wait, WakeRoute,
    },
    error::Result,
    supervisor::{Caller, Supervisor},
    task::{Kind, Signal, State},
};

/// A wait without `--wait-secs` has no limit, and is made of waits of this length.
const LONG_WAIT_SECS: f64 = 3600.0;

pub struct Session<'a> {
    pub supervisor: Supervisor,
    pub console: &'a Console,
    pub caller: Caller,
}

impl<'a> Session<'a> {
    pub fn new(supervisor: Supervisor, console: &'a Console) -> Self {
        // An agent's shell knows which conversation it serves.
        let conversation = ["CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID"]
            .iter()
            .find_map(|name| env::var(name).ok());
        // `--json` prints a tool's result, and so names tools.
        let audience = if console.wants_json { Audience::Agent } else { Audience::Person };
        let caller = Caller { audience, conversation, wake: WakeRoute::Shell, ..Caller::default() };
        Self { supervisor, console, caller }
    }

    pub async fn perform<O: Operation>(&self, request: O) -> Result<O::Answer> {
        let (progress, shown) = watch::channel(String::new());
        let caller = Caller { progress: Some(progress), ..self.caller.clone() };
        self.console.spin(self.supervisor.perform_for(&caller, request), shown.clone()).await
    }

    pub async fn ensure(&self, request: Ensure) -> Result<Exit> {
        let waits = request.wait_secs != Some(0.0);
        let ensured = self.perform(request).await?;
        self.console.show(&ensured, render::ensured);
        Ok(exit_of(&ensured, waits))
    }

    pub async fn run(&self, mut request: Run) -> Result<Exit> {
        // A script goes on after `run test` as if the tests had passed, so that waits for the end.
        let awaits_end = request.declared_job().is_some() && request.wait_secs != Some(0.0);
        if awaits_end {
            request.wait_secs.get_or_insert(LONG_WAIT_SECS);
        }
        let ran = self.perform(request).await?;
        self.console.show(&ran, |ran| render::outcome(&ran.task, &ran.output, ran.hint.as_deref()));
        Ok(if ran.task.alive && awaits_end {
            Exit::TimedOut
        } else if ran.task.alive || ran.task.state == State::Completed {
            Exit::Success
        } else {
            Exit::Failed
        })
    }

    pub async fn stop(&self, request: Stop) -> Result<Exit> {
        self.console.show(&self.perform(request).await?, render::stopped);
        Ok(Exit::Success)
    }

    /// Stops the task of `request`, and `others`.
    pub async fn stop_several(&self, request: Stop, others: Vec<String>) -> Result<Exit> {
        if others.is_empty() {
            return self.stop(request).await;
        }
        let names: Vec<_> = request.name.iter().cloned().chain(others).collect();
        let (progress, shown) = watch::channel(String::new());
        let caller = Caller { progress: Some(progress), ..self.caller.clone() };
        let stop = self.supervisor.stop_several(&caller, &names, request);
        self.console.show(&self.console.spin(stop, shown).await?, render::stopped);
        Ok(Exit::Success)
    }

    pub async fn list(&self, request: List) -> Result<Exit> {
        let is_live_only = request.live;
        let listing = self.perform(request).await?;
        self.console.show(&listing, |listing| render::listing(listing, is_live_only));
        Ok(Exit::Success)
    }

    pub async fn status(&self, request: Status) -> Result<Exit> {
        self.console.show(&self.perform(request).await?, render::report);
        Ok(Exit::Success)
    }

    pub async fn wait(&self, request: Wait) -> Result<Exit> {
        let waited = loop {
            let wait_secs = request.wait_secs.or(Some(LONG_WAIT_SECS));
            let waited = self.perform(Wait { wait_secs, ..request.clone() }).await?;
            if waited.outcome != Outcome::Timeout || request.wait_secs.is_some() {
                break waited;
            }
        };
        self.console.show(&waited, |it| render::outcome(&it.task, &it.output, it.hint.as_deref()));
        Ok(match (waited.outcome, own_status(&waited.task)) {
            (Outcome::Timeout, _) => Exit::TimedOut,
            // It ended well, but without doing what was waited for.
            (Outcome::Exited, Exit::Success)
                if matches!(request.until(), Until::Ready | Until::Match) =>
            {
                Exit::Failed
            }
            (Outcome::Exited, status) => status,
            _ => Exit::Success,
        })
    }

    pub async fn input(&self, request: Input) -> Result<Exit> {
        self.console.show(&self.perform(request).await?, render::response);
        Ok(Exit::Success)
    }
}

/// The exit status of an ensure. A service without a verdict, or a job without an end, is a timeout,
/// unless the caller chose not to wait.
pub fn exit_of(ensured: &Ensured, was_awaited: bool) -> Exit {
    let task = &ensured.task;
    let is_undecided = matches!(task.state, State::Starting | State::Stopping)
        || task.waiting_for.is_some()
        || (task.kind == Kind::Job && task.alive);
    match task.state {
        _ if ensured.status == EnsureStatus::Failed => Exit::Failed,
        State::Unhealthy if task.waiting_for.is_none() => Exit::Failed,
        _ if is_undecided && was_awaited => Exit::TimedOut,
        _ => Exit::Success,
    }
}

/// The status that a shell would have had from an ended task. Only a completed one gives 0.
pub fn own_status(task: &Task) -> Exit {
    let by_signal = || Some(128 + task.signal.as_ref()?.parse::<Signal>().ok()?.number());
    match task.exit_code.or_else(by_signal).and_then(|status| u8::try_from(status).ok()) {
        Some(0) if matches!(task.state, State::Completed | State::Backoff) => Exit::Success,
        Some(0) | None => Exit::Failed,
        Some(status) => Exit::Status(status),
    }
}
