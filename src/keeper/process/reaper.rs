//! The one reaper, and the keeper's own helper commands, which must go through it.

use std::{
    cell::RefCell,
    collections::HashMap,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{Notify, oneshot},
    time::timeout,
};

use super::helper::{outcome, quoting_output};
use crate::{
    os::{self, Terminal},
    secrets::Secrets,
    task::{Exit, Signal},
};

#[derive(Default)]
pub struct Reaper {
    /// Helpers that are not reaped yet, so that their pids are still theirs.
    helpers: RefCell<HashMap<u32, oneshot::Sender<Exit>>>,
    /// Fires after children were reaped.
    pub exits: Notify,
}

impl Reaper {
    /// Collects every child that has ended, and returns those that were no helpers.
    pub fn reap(&self) -> Vec<(u32, Exit)> {
        let mut others = Vec::new();
        while let Some((pid, reaped)) = os::reap() {
            let exit = Exit::from(reaped);
            match self.helpers.borrow_mut().remove(&pid) {
                Some(waiter) => drop(waiter.send(exit)),
                None => others.push((pid, exit)),
            }
        }
        if !others.is_empty() {
            self.exits.notify_waiters();
        }
        others
    }

    pub fn helper_pids(&self) -> Vec<u32> {
        self.helpers.borrow().keys().copied().collect()
    }

    /// Runs a helper to its end. An error reads like "failed with exit code 1".
    ///
    /// One that runs past `limit`, or is no longer awaited, is killed with its group.
    pub async fn run(&self, mut command: Command, limit: Duration) -> Result<(), String> {
        command.stdout(Stdio::null()).stderr(Stdio::null());
        self.spawn_and_wait(command, limit).await
    }

    /// Like [`Reaper::run`], and the error quotes the last line that the helper printed.
    pub async fn run_capturing(
        &self,
        command: Command,
        secrets: Arc<Secrets>,
        limit: Duration,
    ) -> Result<(), String> {
        quoting_output(command, secrets, |command| self.spawn_and_wait(command, limit)).await
    }

    async fn spawn_and_wait(&self, mut command: Command, limit: Duration) -> Result<(), String> {
        os::isolate(&mut command, Terminal::None);
        let spawned = command.stdin(Stdio::null()).spawn();
        drop(command);
        let pid = spawned.map_err(|cause| format!("could not start: {cause}"))?.id();
        let (waiter, exit) = oneshot::channel();
        self.helpers.borrow_mut().insert(pid, waiter);
        let _helper = Helper { reaper: self, pid };
        outcome(timeout(limit, exit).await.ok().and_then(Result::ok), limit)
    }
}

/// Kills a helper that is still running when this is dropped.
struct Helper<'a> {
    reaper: &'a Reaper,
    pid: u32,
}

impl Drop for Helper<'_> {
    fn drop(&mut self) {
        if self.reaper.helpers.borrow().contains_key(&self.pid) {
            let _ = os::signal_group(self.pid, Signal::KILL.number());
        }
    }
}
