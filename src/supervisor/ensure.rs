//! `task_ensure`: one running task of this name, and a true verdict on it.

use std::{collections::BTreeMap, ops::Not};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Call, Operation, PastRun, Perform, Place, Task,
    advice::{STUCK_QUIET, churn, hint, stuck_on},
    arguments::{DEFAULT_WAIT_SECS, deadline},
    converge::{Converged, Convergence, Intent},
    definition, output,
    waiter::RunWaiter,
};
use crate::{
    error::{Error, ErrorCode, Result},
    keeper::{self, Interest, Request},
    store::{Record, TaskDir},
    task::{Kind, Name, Overlay, PortChoice, Restart, State},
};

const OUTPUT_LINES: usize = 20;

/// Starts a service unless it runs already, and waits for a verdict on it.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Ensure {
    /// Task name, such as "web"
    pub name: String,
    /// Shell command, in the foreground. Omit to use tasks.toml or the last one
    #[arg(skip)]
    pub command: Option<String>,
    /// Extra environment variables
    #[arg(skip)]
    pub env: Option<BTreeMap<String, String>>,
    /// Port it will listen on, exported as PORT; 0 picks a free one. Detected if omitted
    #[arg(long)]
    #[schemars(with = "Option<u16>")]
    pub port: Option<PortChoice>,
    /// Ready when this URL or path answers below 400
    #[arg(long, value_name = "URL")]
    pub ready_http: Option<String>,
    /// Ready when the output matches this regex
    #[arg(long, value_name = "REGEX")]
    pub ready_log: Option<String>,
    /// Ready when this command exits 0
    #[arg(long, value_name = "COMMAND")]
    pub ready_command: Option<String>,
    /// When to restart it after it ends (default never)
    #[arg(long)]
    pub restart: Option<Restart>,
    /// Run it on a terminal
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub pty: Option<bool>,
    /// Restart it even if nothing changed
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub force: bool,
    /// Longest wait for a verdict (default 25, 0 to 3600)
    #[arg(long, value_name = "SECS")]
    pub wait_secs: Option<f64>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Ensure`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ensured {
    /// What the call did.
    pub status: EnsureStatus,
    /// The fields whose change made it restart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// The task afterwards.
    pub task: Task,
    /// Its last lines, unless it was already running or is ready.
    pub output: Option<String>,
    /// How the run before ended, if the task was dead.
    pub previous: Option<PastRun>,
    /// Reads on from here.
    pub cursor: String,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

/// What an ensure or a run did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EnsureStatus {
    /// It was not alive, and was started.
    Started,
    /// It was alive, and was left alone.
    AlreadyRunning,
    /// It was alive, and was replaced by a new run.
    Restarted,
    /// It ended or could not start.
    Failed,
}

impl Ensure {
    /// A request for the task `name`, as it is declared or as it last was.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Operation for Ensure {
    type Answer = Ensured;
}

impl Perform for Ensure {
    const TOOL: &str = "task_ensure";

    fn place(&self) -> &Place {
        &self.place
    }

    fn writes(&self) -> bool {
        true
    }

    async fn perform(self, call: &Call) -> Result<Ensured> {
        let Self { command, env, port, ready_http, ready_log, ready_command, restart, pty, .. } =
            self;
        let given =
            Overlay { command, env, port, ready_http, ready_log, ready_command, restart, pty };
        let name: Name = self.name.parse()?;
        let deadline = deadline(self.wait_secs, DEFAULT_WAIT_SECS)?;
        definition::check(&given)?;
        permit(call, &name, &given)?;

        let mut convergence = Convergence::new(call);
        let converged =
            convergence.converge(&name, &Intent::Ensure { given, force: self.force }).await?;
        call.supervisor.follow_task_file_of(&call.project);
        if converged.status == EnsureStatus::AlreadyRunning {
            // Its keeper is past waiting for what had to be started again under it.
            let revived = convergence
                .done
                .into_values()
                .filter(|it| it.status != EnsureStatus::AlreadyRunning);
            for dependency in
                revived.filter(|it| it.record.spec().kind == Kind::Service).collect::<Vec<_>>()
            {
                let record = await_verdict(call, &dependency, deadline).await?;
                if !record.state.is_alive() {
                    return Err(dependency_failed(call, &name, dependency.dir, record));
                }
            }
        }
        verdict(call, converged, deadline).await
    }
}

fn permit(call: &Call, name: &Name, given: &Overlay) -> Result<()> {
    let policy = call.policy()?;
    if call.project != call.own_project {
        policy.permit_undeclared("a cwd in another project")?;
    }
    match call.declarations().get(name) {
        Some(entry) if !given.clone().beyond(entry).alters_commands() => Ok(()),
        Some(_) => policy.permit_undeclared("giving command, env or ready_command"),
        None => policy.permit_undeclared("a task that the task file does not declare"),
    }
}

/// Waits for a verdict on a task that was converged, and puts the answer together.
pub(super) async fn verdict(
    call: &Call,
    converged: Converged,
    deadline: Instant,
) -> Result<Ensured> {
    let record = await_verdict(call, &converged, deadline).await?;
    let Converged { dir, status, changed, previous, .. } = converged;
    if let (Some(inbox), Some(previous)) = (&call.caller.inbox, &previous) {
        inbox.skip(&dir, previous.run);
    }
    let end = record.ended_run(record.run).filter(|_| !record.restarting).map(|ending| &ending.end);
    if end.is_some_and(|end| end.blocked_by.is_some()) {
        return Err(dependency_failed(call, &record.name.clone(), dir, record));
    }
    let has_done_its_job = |state| record.spec().kind == Kind::Job && state == State::Completed;
    let status = if end.is_some_and(|end| !has_done_its_job(end.state)) {
        EnsureStatus::Failed
    } else {
        status
    };
    let is_old_news = status == EnsureStatus::AlreadyRunning
        && record.state != State::Unhealthy
        && end.is_none()
        && stuck_on(&record).is_empty();
    let (output, cursor) = if is_old_news || record.state == State::Ready || record.restarting {
        (None, record.output().end_cursor().to_string())
    } else {
        let excerpt = match record.state.is_alive() {
            true => {
                output::excerpt_after(&output::causes(&record, None), &record, None, OUTPUT_LINES)
            }
            false => output::excerpt(&record, None, OUTPUT_LINES),
        };
        (excerpt.text, excerpt.cursor.to_string())
    };
    call.report_end(&dir, &record);
    let (task, previous) = (Task::of(call, &record), previous.as_ref().map(PastRun::from));
    Ok(Ensured { status, changed, task, output, previous, cursor, hint: hint(call, &record) })
}

async fn await_verdict(call: &Call, converged: &Converged, deadline: Instant) -> Result<Record> {
    let mut record = converged.record.clone();
    let is_service = record.spec().kind == Kind::Service;
    if converged.status == EnsureStatus::AlreadyRunning && is_service {
        // The last look may be seconds old.
        record =
            keeper::ask(&converged.dir, &Request::Look).await?.into_record()?.unwrap_or(record);
    }
    let mut waiter = RunWaiter::new(call, converged.dir.clone(), record, deadline);
    let has_verdict = |record: &Record| {
        is_service && matches!(record.state, State::Ready | State::Running | State::Unhealthy)
    };
    let interest = if is_service { Interest::Readiness } else { Interest::State };
    while !waiter.is_over() && !has_verdict(waiter.record()) && Instant::now() < deadline {
        let has_changed = waiter.next_within(interest, STUCK_QUIET / 3).await?;
        if churn(waiter.record()).is_some()
            || !(has_changed || stuck_on(waiter.record()).is_empty())
        {
            break;
        }
    }
    Ok(waiter.into_record())
}

/// Follows the chain of dependencies from `record` to the one that failed by itself.
fn dependency_failed(call: &Call, dependant: &Name, mut dir: TaskDir, mut record: Record) -> Error {
    const LONGEST_CHAIN: usize = 1000;
    for _ in 0..LONGEST_CHAIN {
        call.report_end(&dir, &record);
        let blocker = record.history.first().and_then(|ending| ending.end.blocked_by.as_ref());
        let next =
            blocker.filter(|_| !record.state.is_alive()).map(|name| dir.project().task_dir(name));
        let Some((Ok(Some(next_record)), next)) = next.map(|dir| (dir.read(), dir)) else {
            break;
        };
        (dir, record) = (next, next_record);
    }
    let fate = match record.ended_run(record.run) {
        Some(ending) => ending.end.to_string(),
        None => format!("is {}", record.state),
    };
    let reason = record.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let output = output::excerpt(&record, None, OUTPUT_LINES).text;
    let output = output.map(|text| format!(". Its output:\n{text}")).unwrap_or_default();
    let name = &record.name;
    let message = format!(
        "{dependant} needs {name}, which {fate}{reason}; fix that and ensure {dependant} again{output}"
    );
    Error::new(ErrorCode::DependencyFailed, message)
}
