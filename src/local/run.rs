//! Starting a job, and waiting briefly for its end.

use std::time::Duration;

use super::converge::{Convergence, Intent};
use crate::{
    api::{Ensure, Ran, Run, SHORT_WAIT_SECS, Task, deadline, filled},
    context::{Call, RunEnd, RunWaiter, generate_name},
    error::{Error, Result},
    keeper::Interest,
    store::{Prompt, Record, TaskLock},
    task::Name,
};

/// A prompt that has stood this long is waiting for input, so the call returns.
const PROMPT_QUIET: Duration = Duration::from_millis(300);

/// A job without a name gets one that is free here, and for which `is_used_on_host` is false.
pub async fn run(
    call: &Call,
    request: &Run,
    is_used_on_host: impl Fn(&Name) -> bool,
) -> Result<Ran> {
    let spec = request.spec(&call.directory)?;
    let deadline = deadline(request.wait_secs, SHORT_WAIT_SECS)?;
    let (name, lock) = match filled(&request.name) {
        Some(name) => claim_name(call, name.parse()?).await?,
        None => generate_name(&request.command, |name| {
            if is_used_on_host(name) { Ok(None) } else { claim_if_unused(call, name) }
        })?,
    };
    let takes_input = spec.interactive || spec.pty;
    let converged =
        Convergence::new(call).converge_locked(&lock, &name, &Intent::Job(Box::new(spec))).await?;
    drop(lock);

    let mut waiter = RunWaiter::new(call, converged.dir.clone(), converged.record, deadline);
    if takes_input {
        let is_prompting = |record: &Record| {
            let reader = record.output();
            reader.unfinished().is_some()
                || record.full_screen(&reader).is_some()
                || record.prompt().is_some_and(|prompt| prompt != Prompt::Possible)
        };
        while waiter.until_quiet(PROMPT_QUIET).await? && !is_prompting(waiter.record()) {
            waiter.next(Interest::Output(waiter.record().log_end)).await?;
        }
    } else {
        while !waiter.is_over() && waiter.next(Interest::State).await? {}
    }
    let record = waiter.into_record();
    call.mark_end_reported(RunEnd::of_current(&converged.dir, &record));
    Ok(Ran::of(call, converged.status, Task::of(call, &record), &record))
}

async fn claim_name(call: &Call, name: Name) -> Result<(Name, TaskLock)> {
    if call.declarations().get(&name).is_some() {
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
    if dir.path().exists() || call.declarations().get(name).is_some() {
        return Ok(None);
    }
    let Some(lock) = dir.try_lock()? else { return Ok(None) };
    Ok(dir.read()?.is_none().then(|| (name.clone(), lock)))
}
