//! What a run waits for before its command starts: the end of any earlier copy, its
//! dependencies, its file watcher, a slot in its queue, and its port.

use std::time::{Duration, Instant};

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    client::{Follower, ask_to_leave},
    lifecycle::Event,
    live_task::LiveTask,
    process::{self, Reaper},
    protocol::{Dependency, Interest},
    queue,
};
use crate::{
    error::excerpt,
    os::{self, Process},
    store::{Record, TaskDir},
    task::{DependencyFault, End, Kind, Name, Reason, State, Timestamp},
};

/// After a restart, a port that Docker held for the last run is released a little late.
const PORT_TIMEOUT: Duration = Duration::from_secs(1);
const KEEPER_POLL: Duration = Duration::from_millis(10);
/// A dependency with a URL on the wrong port has failed once it has printed nothing for this long.
const WRONG_PORT_SILENCE: Duration = Duration::from_secs(10);

pub async fn prepare(task: &LiveTask, reaper: &Reaper, needs: Vec<Dependency>) -> Event {
    let prepared = async {
        end_forgotten_copies(task).await;
        end_lost_runs(task, reaper).await?;
        let waiting_for = describe(task, &needs);
        task.change(|record| record.waiting_for = waiting_for);
        task.publish();
        let show = |record: &mut Record, names: &str| record.waiting_for = Some(names.into());
        await_needs(task, needs, show).await.map_err(|(name, fault)| {
            let reason = Reason::DependencyFailed { name: name.clone(), fault };
            End { blocked_by: Some(name), ..End::because(State::Failed, reason) }
        })?;
        if let Some(what) = describe(task, &[]) {
            task.change(|record| show(record, &what));
            task.publish();
        }
        // Otherwise a file that changes just after the command has read it would go unnoticed.
        task.until(|| task.is_watch_ready()).await;
        queue::await_slot(task).await?;
        await_port(task).await
    };
    prepared.await.map_or_else(Event::CannotStart, |()| Event::Prepared)
}

/// What a task with these needs is waiting for.
pub fn describe(task: &LiveTask, needs: &[Dependency]) -> Option<String> {
    if task.record().is_queued {
        return task.record().waiting_for.clone();
    }
    if !task.record().lost_runs.is_empty() {
        return Some("the processes of its lost run to end".into());
    }
    if task.forgotten_keeper().is_some() {
        return Some("an earlier copy of it to stop".into());
    }
    if needs.is_empty() {
        return (!task.is_watch_ready()).then(|| "the scan of its watched files".into());
    }
    Some(names(needs))
}

pub fn names(needs: &[Dependency]) -> String {
    let names: Vec<_> = needs.iter().map(|need| need.name.as_str()).collect();
    excerpt(&names.join(", "), 200)
}

/// No caller can reach such a copy's keeper, but a signal makes it stop its task.
async fn end_forgotten_copies(task: &LiveTask) {
    let mut signalled = None;
    while let Some(keeper) = task.forgotten_keeper() {
        if signalled.as_ref() != Some(&keeper) {
            ask_to_leave(&keeper);
            signalled = Some(keeper);
        }
        sleep(KEEPER_POLL).await;
    }
}

/// A lost run stays in the record until it is cleared, in case this keeper is killed too.
async fn end_lost_runs(task: &LiveTask, reaper: &Reaper) -> Result<(), End> {
    let lost_runs = task.record().lost_runs.clone();
    for lost in lost_runs {
        // A reboot has stopped everything, and a pid in a file would now be another's.
        if let Some(text) = &lost.stop_command
            && lost.process.as_ref().is_some_and(Process::is_of_this_boot)
        {
            let spec = task.spec().clone();
            if let Err(fault) =
                process::stop_before_start(reaper, text, task.variables(), &spec).await
            {
                task.note(format!("has a stop_command that {fault}"));
            }
        }
        let swept = process::end_survivors(&lost, None).await.unwrap_or_default();
        if !swept.stuck.is_empty() {
            let reason = Reason::StopIncomplete { pids: swept.stuck, stopped_for: None };
            return Err(End::because(State::Failed, reason));
        }
        task.change(|record| record.note_cleared(lost.run, swept.processes));
    }
    Ok(())
}

/// Fails with the first need that does. `show` puts the names of those that are left in the record.
pub async fn await_needs(
    task: &LiveTask,
    mut needs: Vec<Dependency>,
    show: impl Fn(&mut Record, &str),
) -> Result<(), (Name, DependencyFault)> {
    let mut waits = JoinSet::new();
    for need in needs.iter().cloned() {
        let dir = task.dir.project().task_dir(&need.name);
        waits.spawn_local(async move { (await_need(dir, need.run).await, need.name) });
    }
    while let Some(Ok((outcome, name))) = waits.join_next().await {
        outcome.map_err(|fault| (name.clone(), fault))?;
        needs.retain(|need| need.name != name);
        if !needs.is_empty() {
            task.change(|record| show(record, &names(&needs)));
            task.publish();
        }
    }
    Ok(())
}

async fn await_need(dir: TaskDir, run: u32) -> Result<(), DependencyFault> {
    let Ok(Some(record)) = dir.read() else { return Err(DependencyFault::Gone) };
    let is_job = record.spec().kind == Kind::Job;
    let mut follower = Follower::new(dir, record);
    loop {
        let patience = patience_with_wrong_port(follower.record());
        if let Some(outcome) = judge(follower.record(), run).filter(|_| patience.is_none()) {
            return outcome;
        }
        let interest = if is_job { Interest::State } else { Interest::Readiness };
        let changed = timeout(patience.unwrap_or(Duration::MAX), follower.changed(interest)).await;
        changed.ok().transpose().map_err(|_| DependencyFault::Gone)?;
    }
}

/// How much longer to wait for a dependency that listens only on other ports than its declared one.
///
/// Those may be a helper's, so it has until its `ready_timeout`. One that has printed a URL of its
/// own there has most likely ignored its port, and gets less.
fn patience_with_wrong_port(record: &Record) -> Option<Duration> {
    let Some(Reason::WrongPort { .. }) = record.reason else { return None };
    let since = |time| Timestamp::now().since(time);
    let mut left = record.spec().ready_timeout.duration().saturating_sub(since(record.started_at));
    if record.url.is_some() {
        let last_output = record.output().last_output_at().unwrap_or(record.started_at);
        left = left.min(WRONG_PORT_SILENCE.saturating_sub(since(last_output)));
    }
    Some(left).filter(|left| !left.is_zero())
}

/// `None` while the dependency may still succeed, perhaps after a restart.
fn judge(record: &Record, run: u32) -> Option<Result<(), DependencyFault>> {
    let is_job = record.spec().kind == Kind::Job;
    let mut ends = record.history.iter().filter(|ended| ended.run >= run).map(|it| &it.end);
    match record.state {
        _ if is_job && ends.clone().any(|end| end.state == State::Completed) => Some(Ok(())),
        _ if record.pending_restart.is_some() => None,
        _ if record.run < run && record.restart_blocked_by.is_some() => {
            Some(Err(DependencyFault::NotRestarted))
        }
        State::Ready | State::Running if !is_job && record.run >= run => Some(Ok(())),
        State::Unhealthy if !is_job => Some(Err(DependencyFault::InState(State::Unhealthy))),
        state if state.is_alive() || record.restart_at.is_some() => None,
        state => Some(Err(ends
            .next()
            .map_or(DependencyFault::InState(state), |end| DependencyFault::Ended(end.outcome())))),
    }
}

/// The task's declared port, if another has it on an address that the task needs.
pub fn taken_port(task: &LiveTask) -> Option<u16> {
    let port = task.record().port?;
    (!os::is_port_free_on(port, &task.spec().addresses_for(port))).then_some(port)
}

/// Any new listener on a declared port counts as the task's, so the port has to be free first.
async fn await_port(task: &LiveTask) -> Result<(), End> {
    let began = Instant::now();
    while let Some(port) = taken_port(task) {
        if began.elapsed() > PORT_TIMEOUT {
            let holder = os::port_holder(port, &task.spec().addresses_for(port));
            let holder = holder.map(|it| (it.pid, it.name()));
            return Err(End::because(State::Failed, Reason::PortInUse { port, holder }));
        }
        sleep(PORT_TIMEOUT / 50).await;
    }
    Ok(())
}
