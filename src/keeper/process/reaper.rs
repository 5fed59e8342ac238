//! The one reaper, and the keeper's own helper commands, which must go through it.

use std::{
    cell::RefCell,
    collections::HashMap,
    future::pending,
    io,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    sync::{Notify, oneshot},
    task::yield_now,
    time::timeout,
};

use crate::{
    error::excerpt,
    logs::strip_escapes,
    os::{self, PipeReader, ReadBuffer, Reaped, Terminal},
    secrets::{Masker, Secrets},
    task::{Exit, Signal, Span},
};

const TAIL_BYTES: usize = 2048;
/// How long a failed helper's output is read on, since a process that it left may hold the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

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
            let exit = match reaped {
                Reaped::Code(code) => Exit::Code(code),
                Reaped::Signal(number) => Exit::Signal(Signal::reported(number)),
            };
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
        mut command: Command,
        secrets: Arc<Secrets>,
        limit: Duration,
    ) -> Result<(), String> {
        let mut connect = || {
            let (ours, theirs) = io::pipe()?;
            command.stdout(theirs.try_clone()?).stderr(theirs);
            PipeReader::new(ours.into())
        };
        let output = connect().map_err(|cause| format!("could not start: {cause}"))?;
        let (mut masker, mut tail) = (Masker::new(secrets), Vec::new());
        let outcome = tokio::select! {
            outcome = self.spawn_and_wait(command, limit) => outcome,
            never = read_tail(&output, &mut masker, &mut tail).then(|()| pending()) => never,
        };
        let Err(fault) = outcome else { return Ok(()) };
        let _ = timeout(DRAIN_TIMEOUT, read_tail(&output, &mut masker, &mut tail)).await;
        masker.release(|bytes| tail.extend(bytes));
        Err(match strip_escapes(&tail).lines().map(str::trim).rfind(|line| !line.is_empty()) {
            Some(line) => format!("{fault}: {:?}", excerpt(line, 160)),
            None => fault,
        })
    }

    async fn spawn_and_wait(&self, mut command: Command, limit: Duration) -> Result<(), String> {
        os::isolate(&mut command, Terminal::None);
        let spawned = command.stdin(Stdio::null()).spawn();
        drop(command);
        let pid = spawned.map_err(|cause| format!("could not start: {cause}"))?.id();
        let (waiter, exit) = oneshot::channel();
        self.helpers.borrow_mut().insert(pid, waiter);
        let _helper = Helper { reaper: self, pid };
        match timeout(limit, exit).await {
            Ok(Ok(exit)) if exit.is_success() => Ok(()),
            Ok(Ok(exit)) => Err(format!("failed with {exit}")),
            _ => Err(format!("did not end within {}", Span::from(limit))),
        }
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

/// Reads to the end, and keeps the last bytes in `tail`.
async fn read_tail(output: &PipeReader, masker: &mut Masker, tail: &mut Vec<u8>) {
    let mut buffer = ReadBuffer::default();
    while output.read(&mut buffer, |chunk| masker.push(chunk, |it| tail.extend(it))).await > 0 {
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        // A helper that never stops printing must not starve its own timeout.
        yield_now().await;
    }
}
