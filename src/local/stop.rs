//! Stopping the task that a request names, or all of a project's.

use super::stopper::Stopper;
use crate::{
    api::{Hint, Stop, Stopped},
    context::{Call, FoundTask, other_owner},
    error::{ErrorCode, Result},
    store::TaskDir,
    task::Reason,
};

pub async fn stop(call: &Call, request: &Stop) -> Result<Stopped> {
    let mut spared = Vec::new();
    let mut is_own = |dir: &TaskDir| {
        let is_asked = call.caller.remote.is_some() && request.keeps_to_own_tasks();
        let Some(Ok(Some(record))) = is_asked.then(|| dir.read()) else { return true };
        let Some(owner) = other_owner(call, &record) else { return true };
        if record.state.is_active() {
            spared.push(Hint::OwnedByOther { task: record.name, owner });
        }
        false
    };
    let mut stopped = stop_those(call, request, &mut is_own).await?;
    spared.into_iter().for_each(|hint| stopped.add_hint(call.word(hint)));
    Ok(stopped)
}

async fn stop_those(
    call: &Call,
    request: &Stop,
    mut is_own: impl FnMut(&TaskDir) -> bool,
) -> Result<Stopped> {
    let mut stopper = Stopper::new(call, Reason::StopRequested, request.signal()?);
    stopper.purges = request.purge;

    let Some(name) = request.name_or_all()? else {
        call.state().mark_down();
        let (own, others): (Vec<_>, Vec<_>) = call.task_dirs()?.into_iter().partition(is_own);
        if request.purge {
            call.state().forget_completions_except(&others);
        }
        stopper.stop(own).await?;
        // One of them may have been waiting for an earlier copy to end.
        for name in Vec::from(stopper.stopped()) {
            stopper.stop_forgotten_copy(&name).await?;
        }
        return Ok(stopper.answer(request));
    };
    if !is_own(&call.task_dir_for_start(&name.parse()?)) {
        return Ok(stopper.answer(request));
    }
    if request.purge {
        call.state().task_dir(&name.parse()?).forget_completion();
    }
    let outcome = match task_dir_of(call, name, request.purge).await {
        Ok(dir) => stopper.stop(dir.into_iter().collect()).await,
        Err(error) => Err(error),
    };
    let had_copy = stopper.stop_forgotten_copy(&name.parse()?).await?;
    match outcome {
        Err(error) if !(had_copy && error.code == ErrorCode::NotFound) => Err(error),
        _ => Ok(stopper.answer(request)),
    }
}

async fn task_dir_of(call: &Call, name: &str, purges: bool) -> Result<Option<TaskDir>> {
    match call.find(name).await {
        Ok(FoundTask::Started(dir, _)) => Ok(Some(dir)),
        Ok(FoundTask::Declared(..)) => Ok(None),
        // Purging is the way out of a record that cannot be read.
        Err(error) if error.code == ErrorCode::Internal => {
            let dir = call.task_dir_for_start(&name.parse()?);
            if purges || dir.read_later_version().is_some() { Ok(Some(dir)) } else { Err(error) }
        }
        Err(error) => Err(error),
    }
}
