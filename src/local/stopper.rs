//! Stopping tasks: in order, through their keepers, and directly where a keeper is lost.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet, btree_map::Entry},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout_at};

use super::one_off::variables_of_lost_run;
use crate::{
    api::{Cleanup, Hint, Leftover, Status, Stop, Stopped},
    context::Call,
    error::{Error, ErrorCode, Result},
    keeper::{self, Follower, Interest, Request},
    os::Process,
    store::{Record, TaskDir},
    task::{Name, Overlay, Reason, Signal, State, SweepReport},
};

/// Added to the task's own timeouts, to allow for SIGKILL and for a busy machine.
const EXTRA_STOP_TIME: Duration = Duration::from_secs(20);

/// The stopping of some tasks, and what came of it.
pub struct Stopper<'a> {
    call: &'a Call,
    reason: Reason,
    signal: Option<Signal>,
    pub purges: bool,
    stopped: Vec<Name>,
    forced: bool,
    cleanup: Cleanup,
    /// Why something may still be running.
    leftovers: Vec<Leftover>,
}

impl<'a> Stopper<'a> {
    pub fn new(call: &'a Call, reason: Reason, signal: Option<Signal>) -> Self {
        Self {
            call,
            reason,
            signal,
            purges: false,
            stopped: Vec::new(),
            forced: false,
            cleanup: Cleanup::default(),
            leftovers: Vec::new(),
        }
    }

    /// What came of it, as the answer to `request`.
    pub fn answer(self, request: &Stop) -> Stopped {
        let has_leftovers = !self.leftovers.is_empty();
        let hint = has_leftovers.then(|| self.call.word(Hint::MayStillRun(self.leftovers)));
        Stopped {
            forced: self.forced,
            cleanup: self.cleanup,
            hint,
            ..request.answer(&self.stopped)
        }
    }

    /// Dependants go before what they depend on, and all others together. If one task cannot be
    /// stopped, the others still are.
    pub async fn stop(&mut self, dirs: Vec<TaskDir>) -> Result<()> {
        let (mut live, mut ended) = (Vec::new(), Vec::new());
        let mut outcome = Ok(());
        for dir in dirs {
            match keeper::current(&dir).await {
                Ok(Some(record)) if record.state.is_active() => live.push((dir, record)),
                Err(_) if let Some(record) = dir.read_later_version() => {
                    outcome = outcome.and(self.stop_later_version(&dir, record).await);
                }
                Err(error) if dir.has_keeper() != Ok(false) => outcome = outcome.and(Err(error)),
                record => ended.push((dir, record.ok().flatten())),
            }
        }
        live.sort_by_key(|(_, record)| Reverse(record.started_at));
        while !live.is_empty() {
            let mut followers = Vec::new();
            for (dir, record) in self.take_without_dependants(&mut live) {
                let request = Request::Stop { reason: self.reason.clone(), signal: self.signal };
                let asked = keeper::ask(&dir, &request).await.and_then(|reply| reply.into_record());
                followers.push((dir, record, asked));
            }
            for (dir, before, asked) in followers {
                match self.await_end(&dir, before, asked).await {
                    Ok(record) => ended.extend(record.map(|record| (dir, Some(record)))),
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
        }
        let depth = |record: &Record| self.call.declarations().upstream(record.spec()).len();
        ended.sort_by_cached_key(|(_, record)| Reverse(record.as_ref().map(depth)));
        for (dir, record) in ended {
            outcome = outcome.and(self.clear(&dir, record).await);
        }
        outcome
    }

    /// Only its keeper can stop a task whose record this version cannot read.
    async fn stop_later_version(&mut self, dir: &TaskDir, record: Record) -> Result<()> {
        if dir.has_keeper()? {
            keeper::stop_keeper(dir, &record, self.reason.clone(), self.signal).await?;
            self.stopped.push(record.name);
        } else if record.is_alive() {
            return Err(Error::internal(format!(
                "cannot stop {}: {}",
                record.name,
                Reason::LaterVersion
            )));
        }
        if self.purges { self.clear(dir, None).await } else { Ok(()) }
    }

    /// Takes the tasks that none of the others depends on.
    fn take_without_dependants(&self, live: &mut Vec<(TaskDir, Record)>) -> Vec<(TaskDir, Record)> {
        let upstream =
            |(_, record): &(TaskDir, Record)| self.call.declarations().upstream(record.spec());
        let needed: HashSet<Name> = live.iter().flat_map(upstream).collect();
        let taken: Vec<_> =
            live.extract_if(.., |(_, record)| !needed.contains(&record.name)).collect();
        // Definitions from different versions of the file can form a cycle.
        if taken.is_empty() { std::mem::take(live) } else { taken }
    }

    /// `None` if someone has purged the task since it ended.
    async fn await_end(
        &mut self,
        dir: &TaskDir,
        before: Record,
        asked: Result<Option<Record>>,
    ) -> Result<Option<Record>> {
        let record = asked?.unwrap_or(before);
        let (run, name) = (record.run, record.name.clone());
        let deadline = Instant::now() + 2 * record.spec().stop_timeout.duration() + EXTRA_STOP_TIME;
        self.call.show_progress(format!("{name}: stopping"));
        let mut follower = Follower::new(dir.clone(), record);
        while follower.record().state.is_active() && follower.record().run == run {
            match timeout_at(deadline, follower.changed(Interest::State)).await {
                Ok(Err(error)) if error.code == ErrorCode::NotFound => {
                    self.stopped.push(name);
                    return Ok(None);
                }
                Ok(changed) => changed?,
                Err(_) => {
                    let message = format!(
                        "{name} is still stopping; {} shows when it has",
                        self.call.tool::<Status>()
                    );
                    return Err(Error::internal(message));
                }
            }
        }
        let record = follower.into_record();
        let end = record.ended_run(run).map(|ended| &ended.end);
        if let Some(reason) =
            end.filter(|end| end.is_incomplete).and_then(|end| end.reason.as_ref())
        {
            return Err(Error::internal(format!(
                "{name} was {reason}; it needs someone with more rights"
            )));
        }
        self.forced |= end.is_some_and(|end| end.forced);
        self.cleanup.extend(end.map(|end| Cleanup::of(&end.processes)).unwrap_or_default());
        let fault = end.and_then(|end| end.stop_fault.clone());
        self.leftovers
            .extend(fault.map(|fault| Leftover::StopCommandFailed { task: name.clone(), fault }));
        self.stopped.push(name);
        Ok(Some(record))
    }

    /// Cleans up after a task that has ended: ends the survivors of lost runs, drops the overlay,
    /// keeps it from being resumed, and purges it if that was asked for.
    async fn clear(&mut self, dir: &TaskDir, record: Option<Record>) -> Result<()> {
        let needs_clearing = |record: &Record| {
            !record.runs_to_clear().is_empty()
                || record.interrupted
                || (record.state != State::Stopped
                    && record.definition.overlay != Overlay::default())
        };
        if !self.purges && !dir.may_be_lost() && !record.as_ref().is_some_and(needs_clearing) {
            return Ok(());
        }
        // This can take all of `stop_timeout`, for which a start must not have to wait on the lock.
        let mut cleared = BTreeMap::new();
        if let Some(record) = &record {
            if record.runs_to_clear().iter().any(|lost| lost.stop_command.is_some()) {
                self.run_stop_commands(dir).await?;
            }
            self.end_survivors(record, &mut cleared).await?;
        }
        let lock = dir.lock().await?;
        let deadline = Instant::now() + EXTRA_STOP_TIME;
        let is_leaving = || {
            Ok::<_, Error>(dir.has_keeper()? && !dir.read()?.is_some_and(|it| it.state.is_active()))
        };
        while is_leaving()? {
            if Instant::now() > deadline {
                return Err(Error::internal(
                    "the task has ended, but its keeper has not; try again",
                ));
            }
            sleep(Duration::from_millis(1)).await;
            dir.resume_keeper();
        }
        if dir.has_keeper()? {
            // Someone has started it again since.
            return Ok(());
        }
        if let Ok(Some(mut record)) = lock.read_and_record_loss() {
            let before = record.clone();
            // Another run may have been started and lost meanwhile.
            self.end_survivors(&record, &mut cleared).await?;
            for lost in record.runs_to_clear() {
                record.note_cleared(lost.run, cleared.remove(&lost.marker).unwrap_or_default());
            }
            record.definition.overlay = Overlay::default();
            record.interrupted = false;
            if record != before {
                dir.write(&record)?;
            }
        }
        if self.purges { lock.purge() } else { Ok(()) }
    }

    /// Runs those that the task's lost runs are owed. It holds the task's lock, since they would
    /// also stop what a new run has started.
    async fn run_stop_commands(&mut self, dir: &TaskDir) -> Result<()> {
        let lock = dir.lock().await?;
        let record = lock.read_and_record_loss()?.filter(|it| !it.state.is_active());
        let Some(mut record) = record else { return Ok(()) };
        for text in record.take_stop_commands() {
            let task = record.name.clone();
            self.call.show_progress(format!("{task}: running its stop_command"));
            let variables = match variables_of_lost_run(self.call, &record).await {
                Ok(variables) => variables,
                Err(error) => {
                    self.leftovers.push(Leftover::StopCommandNotRun { task, error });
                    return Ok(());
                }
            };
            match keeper::stop_without_keeper(&text, variables, record.spec()).await {
                Ok(()) => self.note_stopped(&task),
                Err(fault) => self.leftovers.push(Leftover::StopCommandFailed { task, fault }),
            }
        }
        dir.write(&record)
    }

    /// Ends what the task's lost runs have left, except the runs whose markers are in `cleared`.
    async fn end_survivors(
        &mut self,
        record: &Record,
        cleared: &mut BTreeMap<String, SweepReport>,
    ) -> Result<()> {
        for lost in record.runs_to_clear() {
            let Entry::Vacant(entry) = cleared.entry(lost.marker.clone()) else { continue };
            let report = entry.insert(SweepReport::default());
            let Some(swept) = keeper::end_survivors(&lost, self.signal).await else { continue };
            if !swept.stuck.is_empty() {
                let failure = Reason::StopIncomplete { pids: swept.stuck, stopped_for: None };
                let name = &record.name;
                return Err(Error::internal(format!(
                    "{name} left processes behind, and taskward {failure}"
                )));
            }
            self.forced |= swept.forced;
            self.cleanup.extend(Cleanup::of(&swept.processes));
            self.note_stopped(&record.name);
            *report = swept.processes;
        }
        Ok(())
    }

    /// Stops a copy of the task that the state no longer knows of. Tells whether there was one.
    pub async fn stop_forgotten_copy(&mut self, name: &Name) -> Result<bool> {
        let dir = self.call.task_dir_for_start(name);
        // A keeper that the state knows has its lock for as long as it has its claim.
        let claimant = || dir.claimant(&self.call.project);
        let is_forgotten =
            |it: &Process| dir.has_keeper() == Ok(false) && claimant().as_ref() == Some(it);
        let Some(keeper) = claimant().filter(is_forgotten) else { return Ok(false) };
        keeper::ask_to_leave(&keeper);
        let deadline = Instant::now() + EXTRA_STOP_TIME;
        while claimant().as_ref() == Some(&keeper) {
            if Instant::now() > deadline {
                return Err(Error::internal(format!(
                    "an earlier copy of {name} is still stopping; try again"
                )));
            }
            sleep(Duration::from_millis(10)).await;
        }
        self.note_stopped(name);
        Ok(true)
    }

    pub fn stopped(&self) -> &[Name] {
        &self.stopped
    }

    fn note_stopped(&mut self, name: &Name) {
        self.stopped.retain(|it| it != name);
        self.stopped.push(name.clone());
    }
}
