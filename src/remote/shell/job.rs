//! A job on a host without taskward, parsed from the lines that `jobs.sh` records of each run.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    api::{Task, relay::Address},
    context::Call,
    logs::Log,
    store::{Checkout, Definition, EndedRun, Record, files},
    task::{Command, End, Exit, Kind, Name, Reason, Spec, State, Timestamp},
};

/// A run's folder exists a moment before its runner process. For this long, it does not count as
/// lost.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(10);

/// Which jobs are meant. A run's folder is called `NAME.PROJECT.RUN`, with ids for the first two.
#[derive(Default)]
pub struct Key {
    pub name: Option<Name>,
    pub project: Option<PathBuf>,
}

/// What this side says of a run when it starts it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Meta {
    pub address: Address,
    /// The command, cut to the length that a task shows.
    pub command: String,
    pub cwd: PathBuf,
    /// A hash of its command, directory, environment and `sudo`.
    pub digest: u64,
    /// The id of the request that started it.
    pub request: String,
    /// Who started it. An older version does not say.
    pub checkout: Option<Checkout>,
}

pub struct Job {
    pub latest: Run,
    /// Oldest first.
    pub earlier: Vec<Run>,
    /// The host's clock.
    pub now: Timestamp,
}

pub struct Run {
    pub folder: String,
    pub number: u32,
    pub meta: Meta,
    /// Absent while it lives.
    pub end: Option<End>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pid: Option<u32>,
    is_stopping: bool,
}

impl Key {
    pub fn of(address: &Address) -> Self {
        Self { name: Some(address.name.clone()), project: Some(address.project.clone()) }
    }

    pub fn project(project: &Path) -> Self {
        Self { name: None, project: Some(project.into()) }
    }

    pub fn stem(&self) -> String {
        let name = self.name.as_ref().map(|it| files::id(it.as_str(), it.as_str().as_bytes()));
        let project =
            self.project.as_ref().map(|it| files::id("", it.as_os_str().as_encoded_bytes()));
        [name, project].map(|id| id.unwrap_or_else(|| "*".into())).join(".")
    }

    pub fn pattern(&self) -> String {
        self.stem() + ".*"
    }
}

impl Job {
    /// From the reply of `show`.
    pub fn parse_all(fields: &[String]) -> Vec<Self> {
        let Some((now, runs)) = fields.split_first() else { return Vec::new() };
        let now = time(now).unwrap_or_else(Timestamp::now);
        let mut jobs = BTreeMap::<_, Vec<Run>>::new();
        for run in runs.as_chunks().0.iter().filter_map(|fields| Run::parse(fields, now)) {
            let Address { project, name } = run.meta.address.clone();
            jobs.entry((project, name)).or_default().push(run);
        }
        let job = |mut earlier: Vec<Run>| {
            earlier.sort_by_key(|run| run.number);
            Some(Self { latest: earlier.pop()?, earlier, now })
        };
        jobs.into_values().filter_map(job).collect()
    }

    pub fn address(&self) -> &Address {
        &self.latest.meta.address
    }

    pub fn is_alive(&self) -> bool {
        self.latest.end.is_none()
    }

    pub fn runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.earlier.iter().chain([&self.latest])
    }

    /// The job as it was before any run after `run` began.
    pub fn up_to(mut self, run: u32) -> Self {
        while self.latest.number > run
            && let Some(earlier) = self.earlier.pop()
        {
            self.latest = earlier;
        }
        self
    }

    pub fn task(&self, call: &Call) -> Task {
        let record = self.record(call, Log { dir: PathBuf::new(), id: 0 }, |_| (0, 0));
        let uptime =
            if self.is_alive() { self.now.since(record.started_at) } else { Duration::ZERO };
        Task {
            uptime_secs: uptime.as_secs(),
            pid: self.latest.pid,
            stale: false,
            project: Some(record.project.to_string_lossy().into_owned()),
            ..Task::of(call, &record)
        }
    }

    /// The record that a keeper would have written. `span` gives a run's place in `log`.
    pub fn record(&self, call: &Call, log: Log, span: impl Fn(&Run) -> (u64, u64)) -> Record {
        let ending = |run: &Run| {
            let (log_start, log_end) = span(run);
            Some(EndedRun {
                run: run.number,
                end: run.end.clone()?,
                pid: run.pid,
                started_at: run.started_at,
                ended_at: run.ended_at,
                log_start,
                log_end,
                last_lines: String::new(),
            })
        };
        let Run { number, meta, end, started_at, is_stopping, .. } = &self.latest;
        let (command, cwd) = (Command::Shell(meta.command.clone()), meta.cwd.clone());
        let spec = Spec { command, cwd, kind: Kind::Job, ..Spec::default() };
        let alive = if *is_stopping { State::Stopping } else { State::Running };
        let (log_start, log_end) = span(&self.latest);
        let Address { project, name } = meta.address.clone();
        Record {
            state: end.as_ref().map_or(alive, |end| end.state),
            reason: end.as_ref().and_then(|end| end.reason.clone()),
            run: *number,
            started_at: *started_at,
            log_start,
            log_end,
            history: self.runs().rev().filter_map(ending).collect(),
            ..Record::new(name, project, log, Definition::inline(spec), call.origin())
        }
    }
}

impl Run {
    fn parse([folder, alive, facts]: &[String; 3], now: Timestamp) -> Option<Self> {
        let facts: Vec<_> = facts.lines().filter_map(|line| line.split_once(' ')).collect();
        let place = |key| facts.iter().position(|(it, _)| *it == key);
        let fact = |key| place(key).map(|index| facts[index].1);
        let started_at = time(fact("started")?)?;
        let exit = fact("exit").and_then(|code| code.parse().ok()).map(Exit::Code);
        // A stop that came after the exit had no part in it.
        let stopper =
            fact("halt").filter(|_| place("exit").is_none_or(|exit| place("halt") < Some(exit)));
        let is_launching = fact("runner").is_none() && now.since(started_at) < LAUNCH_TIMEOUT;
        let end = match (stopper, exit) {
            _ if fact("ended").is_none() && (!alive.is_empty() || is_launching) => None,
            (Some("timed_out"), _) => {
                Some(End { exit, ..End::because(State::TimedOut, Reason::Timeout(None)) })
            }
            (Some(_), _) => {
                Some(End { exit, ..End::because(State::Stopped, Reason::StopRequested) })
            }
            (None, Some(exit)) => Some(End::natural(exit)),
            (None, None) => Some(End::because(State::Lost, Reason::ShellLost)),
        };
        Some(Self {
            number: folder.rsplit('.').next()?.parse().ok()?,
            folder: folder.clone(),
            meta: serde_json::from_str(fact("meta")?).ok()?,
            end,
            started_at,
            ended_at: fact("ended").and_then(time),
            pid: fact("leader").and_then(|it| it.split(' ').next()?.parse().ok()),
            is_stopping: stopper.is_some(),
        })
    }
}

fn time(secs: &str) -> Option<Timestamp> {
    Some(Timestamp::from_millis(secs.trim().parse::<u64>().ok()?.checked_mul(1000)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_remote_facts() {
        let meta = r#"meta {"address":{"project":"/","name":"j"},"command":"x","cwd":"/","digest":1,"request":"r"}"#;
        let seed = format!(
            "99|j.p.2|1|started 5\n{meta}\nrunner 7\nleader 8 9|j.p.1||started 1\n{meta}\nhalt timed_out\nexit 143\nended 2"
        );
        crate::fuzz::fuzz_text(&[&seed], |text| {
            for job in Job::parse_all(&text.split('|').map(Into::into).collect::<Vec<_>>()) {
                assert!(job.runs().is_sorted_by_key(|run| run.number));
                assert!(job.runs().all(|run| run.end.is_some() || run.ended_at.is_none()));
            }
        });
    }
}
