//! Starting a job, and waiting briefly for its end.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    converge::{Convergence, Intent},
    ensure::dependency_failed,
    ensure_hints::after_start,
    one_off::{TaskEnvironment, with_env_of},
};
use crate::{
    api::{Ensure, Ran, Run, SHORT_WAIT_SECS, Task, deadline, filled},
    context::{Call, Desired, RunEnd, RunWaiter, generate_name},
    error::{Error, Result},
    keeper::Interest,
    store::{Definition, Record, TaskLock},
    task::{Kind, Name, State},
};

/// A prompt that has stood this long is waiting for input, so the call returns.
const PROMPT_QUIET: Duration = Duration::from_millis(300);
/// A job without input may still open an editor, which sends no event.
const EDITOR_POLL: Duration = Duration::from_secs(1);

/// A job without a name gets one that is free here, and for which `is_used_on_host` is false.
pub async fn run(
    call: &Call,
    request: &Run,
    is_used_on_host: impl Fn(&Name) -> bool,
) -> Result<Ran> {
    let deadline = deadline(request.wait_secs, SHORT_WAIT_SECS)?;
    let job = match (request.declared_job(), filled(&request.env_of)) {
        (Some(name), _) => declared_job(call, &name.parse()?, request)?,
        (None, Some(task)) => {
            Definition::inline(with_env_of(call, &task.parse()?, request.spec(&call.directory)?)?)
        }
        (None, None) => Definition::inline(request.spec(&call.directory)?),
    };
    let mut env_hint = None;
    if let Some(task) = &job.spec.env_of {
        env_hint = TaskEnvironment::of(call, task, None).await?.hint;
    }
    let (name, lock) = match filled(&request.name) {
        Some(name) => claim_name(call, name.parse()?, &job).await?,
        None => generate_name(&request.command, |name| {
            if is_used_on_host(name) { Ok(None) } else { claim_if_unused(call, name) }
        })?,
    };
    let takes_input = job.spec.interactive || job.spec.pty;
    let converged =
        Convergence::new(call).converge_locked(&lock, &name, &Intent::Job(Box::new(job))).await?;
    drop(lock);

    let mut waiter = RunWaiter::new(call, converged.dir.clone(), converged.record, deadline);
    if takes_input {
        let is_prompting = |record: &Record| {
            let reader = record.output();
            reader.unfinished().is_some()
                || record.full_screen(&reader).is_some()
                || record.is_held_by_prompt()
        };
        while waiter.until_quiet(PROMPT_QUIET).await? && !is_prompting(waiter.record()) {
            waiter.next(Interest::Output(waiter.record().log_end)).await?;
        }
    } else {
        while !waiter.is_over() && Instant::now() < deadline {
            let has_changed = waiter.next_within(Interest::State, EDITOR_POLL).await?;
            if !has_changed && waiter.record().is_held_by_prompt() {
                break;
            }
        }
    }
    let record = waiter.into_record();
    if record.ended_run(record.run).is_some_and(|it| it.end.blocked_by.is_some()) {
        return Err(dependency_failed(call, &name, converged.dir, record));
    }
    call.mark_end_reported(RunEnd::of_current(&converged.dir, &record));
    let ran = Ran::of(call, converged.status, Task::of(call, &record), &record);
    let cause = after_start(call, &record, converged.status).await.map(|hint| call.word(hint));
    let hint = cause.or(ran.hint).or(env_hint.filter(|_| record.state != State::Completed));
    Ok(Ran { hint, ..ran })
}

/// The entry of the job `name`, with what `request` adds for this one run.
fn declared_job(call: &Call, name: &Name, request: &Run) -> Result<Definition> {
    let declarations = call.declarations();
    let entry = match declarations.get(name) {
        Some(entry) if entry.kind == Kind::Job => entry,
        Some(_) => {
            let ensure = call.tool::<Ensure>();
            return Err(Error::invalid(format!("{name} is a service; start it with {ensure}")));
        }
        None if declarations.is_empty() && declarations.error.is_none() => {
            return Err(Run::no_command());
        }
        None if call.task_dir_for_start(name).path().exists() => return Err(Run::no_command()),
        None => {
            return Err(call.not_found(name, "; give a command to run a job that is not declared"));
        }
    };
    let mut job = Desired::declared(declarations, entry, request.overlay(entry)?)?.definition;
    job.spec.timeout = request.timeout()?.or(job.spec.timeout);
    job.spec.queue = request.queue()?.or(job.spec.queue);
    job.spec.interactive = request.interactive;
    Ok(job)
}

async fn claim_name(call: &Call, name: Name, job: &Definition) -> Result<(Name, TaskLock)> {
    let declarations = call.declarations();
    if job.source.is_none()
        && (declarations.get(&name).is_some() || declarations.members(name.as_str()).is_some())
    {
        return Err(Error::invalid(format!(
            "{name} is declared in the task file; start it with {}, or choose another name",
            call.tool::<Ensure>()
        )));
    }
    let lock = call.task_dir_for_start(&name).lock().await?;
    Ok((name, lock))
}

fn claim_if_unused(call: &Call, name: &Name) -> Result<Option<(Name, TaskLock)>> {
    let dir = call.state().task_dir(name);
    let file = call.declarations().file();
    if dir.path().exists() || file.tasks.contains_key(name) || file.groups.contains_key(name) {
        return Ok(None);
    }
    let Some(lock) = dir.try_lock()? else { return Ok(None) };
    Ok(dir.read()?.is_none().then(|| (name.clone(), lock)))
}
