//! Whether a task's processes are at work, which is all that a silent build shows.

use std::{
    net::SocketAddr,
    path::PathBuf,
    time::{Duration, Instant},
};

use crate::{os, os::Process, store::Record};

/// Processes that use less than one part in this many of a core are only polling.
const IDLE_SHARE: u32 = 3;

pub struct Activity {
    members: Vec<Process>,
    cpu: Option<Duration>,
    sampled_at: Instant,
    busy_at: Instant,
}

impl Activity {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { members: Vec::new(), cpu: None, sampled_at: now, busy_at: now }
    }

    pub fn sample(&mut self, record: &Record) {
        self.members = record.processes().unwrap_or_default();
        let (cpu, now) = (os::cpu_time(&self.members), Instant::now());
        let used = self.cpu.replace(cpu).map_or(Duration::ZERO, |last| last.abs_diff(cpu));
        // On a loaded machine, a busy task gets little time but is always asking for more.
        if used * IDLE_SHARE > now - self.sampled_at || os::any_runnable(&self.members) {
            self.busy_at = now;
        }
        self.sampled_at = now;
    }

    /// For how long the samples have shown no work.
    pub fn idle(&self) -> Duration {
        self.sampled_at - self.busy_at
    }

    /// Where the processes of the last sample listen, each with the process.
    pub fn listeners(&self) -> impl Iterator<Item = (SocketAddr, Option<&Process>)> {
        let holder = |pid| self.members.iter().find(|process| Some(process.pid) == pid);
        os::listeners_of(&self.members).into_iter().map(move |it| (it.address, holder(it.pid)))
    }

    pub fn command_lines(&self) -> impl Iterator<Item = String> {
        self.members.iter().map(Process::command_line)
    }

    /// The file of the program `name`, if a process of the last sample runs it.
    pub fn executable(&self, name: &str) -> Option<PathBuf> {
        self.members.iter().filter_map(Process::executable).find(|path| path.ends_with(name))
    }

    /// The programs of the last sample, as they were called. Node's own name is `MainThread`.
    pub fn programs(&self) -> impl Iterator<Item = String> {
        let first_word = |line: String| line.split(' ').next().map(str::to_owned);
        self.members.iter().map(Process::command_line).filter_map(first_word)
    }
}
