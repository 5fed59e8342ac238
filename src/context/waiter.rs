//! Waiting on one run of a task, up to a deadline. Every operation that waits does it this way.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Call;
use crate::{
    error::Result,
    keeper::{Follower, Interest},
    store::{Record, TaskDir},
};

/// The pause between checks for quiet. A check after every chunk of heavy output would slow the
/// keeper.
const OUTPUT_PAUSE: Duration = Duration::from_millis(10);

pub struct RunWaiter<'a> {
    call: &'a Call,
    follower: Follower,
    run: u32,
    deadline: Instant,
}

impl<'a> RunWaiter<'a> {
    pub fn new(call: &'a Call, dir: TaskDir, record: Record, deadline: Instant) -> Self {
        Self { call, run: record.target_run(), follower: Follower::new(dir, record), deadline }
    }

    /// Waits on a run that may not be the latest.
    pub fn of_run(mut self, run: u32) -> Self {
        self.run = run;
        self.pass_replaced_runs();
        self
    }

    pub fn record(&self) -> &Record {
        self.follower.record()
    }

    /// Whether the run has ended.
    pub fn is_over(&self) -> bool {
        self.record().has_run_ended(self.run)
    }

    /// Waits until a pending restart has begun or was called off. False if the time ran out first.
    pub async fn await_pending_restart(&mut self) -> Result<bool> {
        while self.record().pending_restart.is_some() {
            if !self.next(Interest::State).await? {
                return Ok(false);
            }
            self.run = self.record().target_run();
        }
        Ok(true)
    }

    /// Waits for a change. False when the time has run out instead.
    pub async fn next(&mut self, interest: Interest) -> Result<bool> {
        self.next_before(interest, self.deadline).await
    }

    /// [`RunWaiter::next`], which also gives up after `length`.
    pub async fn next_within(&mut self, interest: Interest, length: Duration) -> Result<bool> {
        self.next_before(interest, self.deadline.min(Instant::now() + length)).await
    }

    /// Waits until there was no output for `length`. False if the run or the time ended first.
    pub async fn until_quiet(&mut self, length: Duration) -> Result<bool> {
        let (mut end, mut since) = (self.record().output().end(), Instant::now());
        while !self.is_over() {
            if !self.next_before(Interest::Output(end), self.deadline.min(since + length)).await? {
                return Ok(since + length <= self.deadline);
            }
            let grown_to = self.record().log_end.max(self.record().output().end());
            if grown_to > end {
                (end, since) = (grown_to, Instant::now());
                let _ = self
                    .next_before(Interest::State, self.deadline.min(since + OUTPUT_PAUSE))
                    .await?;
            }
        }
        Ok(false)
    }

    /// The record, as it stood at the end of the run if later ones have begun.
    pub fn into_record(self) -> Record {
        self.follower.into_record().at_end_of_run(self.run)
    }

    async fn next_before(&mut self, interest: Interest, limit: Instant) -> Result<bool> {
        if Instant::now() >= limit || self.is_over() {
            return Ok(false);
        }
        let record = self.record();
        self.call.show_progress(match record.awaited() {
            Some(what) => format!("{}: waiting for {what}", record.name),
            None => format!("{}: {}", record.name, record.state),
        });
        let changed = tokio::select! {
            changed = timeout_at(limit, self.call.await_change(&mut self.follower, interest)) => changed,
            error = self.call.cancelled() => return Err(error),
        };
        let has_changed = changed.ok().transpose()?.is_some();
        self.pass_replaced_runs();
        Ok(has_changed)
    }

    /// A run that was stopped to make way for the next is not the task's end.
    fn pass_replaced_runs(&mut self) {
        let record = self.follower.record();
        let is_replaced = |run| record.ended_run(run).is_some_and(|it| it.end.is_replaced);
        while is_replaced(self.run) {
            self.run += 1;
        }
    }
}
