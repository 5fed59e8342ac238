//! `task_run`: a job, which is a task that is meant to end.

use std::{collections::BTreeMap, ops::Not, path::Path, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Call, EnsureStatus, Operation, Perform, Place, Task, WakeRoute,
    arguments::{SHORT_WAIT_SECS, deadline},
    converge::{Convergence, Intent},
    definition, filled, generate_name, output,
    policy::Policy,
    prompt,
    waiter::RunWaiter,
};
use crate::{
    error::{Error, Result},
    keeper::Interest,
    remote,
    store::{Record, TaskLock},
    task::{Kind, Name, Overlay, Span, Spec},
};

pub(super) const OUTPUT_LINES: usize = 40;
/// A prompt that has stood this long is waiting for us, so there is no use in waiting for it.
const PROMPT_QUIET: Duration = Duration::from_millis(300);

/// Starts a job, and waits briefly in case it ends at once.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Run {
    /// Shell command
    #[arg(skip)]
    pub command: String,
    /// Task name (generated if omitted)
    #[arg(long)]
    pub name: Option<String>,
    /// Extra environment variables
    #[arg(skip)]
    pub env: Option<BTreeMap<String, String>>,
    /// End it after this long (default never)
    #[arg(long, value_name = "SECS")]
    pub timeout_secs: Option<f64>,
    /// Keep its stdin open for input
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub interactive: bool,
    /// Run it on a terminal, as a REPL needs
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub pty: bool,
    /// Run it as root, where the user allows that
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sudo: bool,
    /// Longest wait for its end (default 2, 0 to 3600)
    #[arg(long, value_name = "SECS")]
    pub wait_secs: Option<f64>,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Run`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ran {
    /// `started` or `already_running`. How the job fared is in `task`.
    pub status: EnsureStatus,
    /// The job afterwards.
    pub task: Task,
    /// Its last lines.
    pub output: String,
    /// Reads on from here.
    pub cursor: String,
    /// What to do next, if it is still running.
    pub hint: Option<String>,
}

impl Run {
    /// A request to run the shell text `command`.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    /// The job in `directory`, if `policy` lets it run.
    pub(crate) fn permitted(&self, policy: &Policy, directory: &Path) -> Result<Spec> {
        policy.permit_undeclared("task_run")?;
        let given = Overlay {
            command: Some(self.command.clone()),
            env: self.env.clone(),
            ..Overlay::default()
        };
        definition::check(&given)?;
        let timeout = self.timeout_secs.filter(|&secs| secs != 0.0).map(|secs| {
            let fault = || {
                Error::invalid(format!(
                    "timeout_secs is {secs}; give a number of seconds, or 0 for no limit"
                ))
            };
            Span::from_secs_f64(secs).ok_or_else(fault)
        });
        let mut spec = Spec {
            kind: Kind::Job,
            cwd: directory.to_owned(),
            timeout: timeout.transpose()?,
            interactive: self.interactive,
            pty: self.pty,
            sudo: self.sudo,
            ..Spec::default()
        };
        given.apply(&mut spec);
        policy.permit_commands(&spec).map(|()| spec)
    }
}

impl Ran {
    pub(crate) fn of(call: &Call, status: EnsureStatus, task: Task, record: &Record) -> Self {
        let excerpt = output::excerpt(record, None, OUTPUT_LINES);
        let advice = || prompt::hint(record).unwrap_or_else(|| still_running(call, record));
        let hint = record.state.is_alive().then(advice);
        Self {
            status,
            task,
            output: excerpt.marked_text(),
            cursor: excerpt.cursor.to_string(),
            hint,
        }
    }
}

impl Operation for Run {
    type Answer = Ran;
}

impl Perform for Run {
    const TOOL: &str = "task_run";

    fn place(&self) -> &Place {
        &self.place
    }

    fn writes(&self) -> bool {
        true
    }

    async fn perform(self, call: &Call) -> Result<Ran> {
        let spec = self.permitted(call.policy()?, &call.directory)?;
        let deadline = deadline(self.wait_secs, SHORT_WAIT_SECS)?;
        let (name, lock) = match filled(&self.name) {
            Some(name) => claim_name(call, name.parse()?).await?,
            None => generate_name(&self.command, |name| claim_if_unused(call, name))?,
        };
        let takes_input = spec.interactive || spec.pty;
        let converged =
            Convergence::new(call).converge_in(lock, &name, &Intent::Job(Box::new(spec))).await?;

        let mut waiter = RunWaiter::new(call, converged.dir.clone(), converged.record, deadline);
        if takes_input {
            let is_prompting = |record: &Record| record.output().unfinished().is_some();
            while waiter.until_quiet(PROMPT_QUIET).await? && !is_prompting(waiter.record()) {
                waiter.next(Interest::Output(waiter.record().log_end)).await?;
            }
        } else {
            while !waiter.is_over() && waiter.next(Interest::State).await? {}
        }
        let record = waiter.into_record();
        call.report_end(&converged.dir, &record);
        Ok(Ran::of(call, converged.status, Task::of(call, &record), &record))
    }
}

/// What this caller can do about a job that has not ended.
pub(super) fn still_running(call: &Call, record: &Record) -> String {
    // Only the conversation that started the job is woken.
    let has_waker = record.origin.wake.is_some() || call.caller.remote.is_some();
    let is_woken = has_waker && record.origin.conversation == call.caller.conversation;
    match call.caller.wake {
        WakeRoute::Keeper(_) if is_woken => "Still running; you may end your turn, since a message will tell you when it ends.",
        WakeRoute::None | WakeRoute::Keeper(_) => "Still running; task_wait waits for its end, and nothing wakes you if you end your turn.",
        WakeRoute::Shell => "Still running; task_wait waits for its end.",
        WakeRoute::McpTask => "Still running; call task_wait with just its name and end your turn, to be woken when it ends.",
    }
    .into()
}

async fn claim_name(call: &Call, name: Name) -> Result<(Name, TaskLock)> {
    if call.declarations().get(&name).is_some() {
        return Err(Error::invalid(format!(
            "{name} is declared in the task file; start it with task_ensure, or choose another name"
        )));
    }
    let lock = call.task_dir_for_start(&name).lock().await?;
    Ok((name, lock))
}

fn claim_if_unused(call: &Call, name: &Name) -> Result<Option<(Name, TaskLock)>> {
    let dir = call.state().task_dir(name);
    if dir.path().exists()
        || call.declarations().get(name).is_some()
        || remote::last_claim(call, name).is_some()
    {
        return Ok(None);
    }
    let Some(lock) = dir.try_lock()? else { return Ok(None) };
    Ok(dir.read()?.is_none().then(|| (name.clone(), lock)))
}
