//! What is known of one task: the content of its status file.
//!
//! Later releases read these files and talk to these keepers, so fields are only ever added,
//! each with a default.

use std::{collections::BTreeMap, ops::Not, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{KnownServers, Listeners, LostRun};
use crate::{
    http::Url,
    logs::{Cursor, FullScreen, Log, LogState, Reader},
    os::{Process, Site, files::FileId},
    task::{End, Kind, Name, Overlay, Reason, Spec, SpecKeys, State, StoredReason, Timestamp},
};

const HISTORY: usize = 10;
/// The ends that keep their last lines: those that `logs` and `logs --previous` can ask for.
const HISTORY_WITH_LINES: usize = 2;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: Name,
    pub project: PathBuf,
    pub state: State,
    #[serde(flatten, with = "StoredReason")]
    pub reason: Option<Reason>,
    /// What a starting task is waiting for.
    pub waiting_for: Option<String>,
    /// It is `starting`, and waits for a slot in its queue.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_queued: bool,
    /// It is waiting for the first HTTP answer on a port that it listens on.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub owes_answer: bool,
    pub run: u32,
    /// It is `stopping` because it was asked to, and not after an end of its own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub leaving: bool,
    /// A shutdown or the loss of its keeper has ended it, and nobody has asked it to stop.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub interrupted: bool,
    /// Another run follows as soon as this one has stopped. `definition` is already that run's.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub restarting: bool,
    /// A restart that waits for the task's jobs, while the current run goes on.
    pub pending_restart: Option<Box<PendingRestart>>,
    /// The dependency for whose failure the last restart was called off, and this run left up.
    pub restart_blocked_by: Option<Name>,
    /// The runs since a caller last started the task.
    pub restarts: u32,
    /// In `backoff`, absent when only a change of a watched file will restart the task.
    pub restart_at: Option<Timestamp>,
    pub started_at: Timestamp,
    /// The port that is exported as `PORT`.
    pub port: Option<u16>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<u16>,
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Listeners::is_empty")]
    pub listeners: Listeners,
    pub known_servers: Option<KnownServers>,
    /// The ports of its dependencies and of the tasks that it names, as the run was given them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub upstream_ports: BTreeMap<Name, u16>,
    /// The command's process.
    pub process: Option<Process>,
    /// Shared programs that are this run's own, since they are its service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adopted: Vec<Process>,
    /// Earlier runs whose keeper was killed, and whose processes may be alive still.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_runs: Vec<LostRun>,
    /// It is `lost`, and a stop has run its `stop_command` since.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_run_stop_command: bool,
    /// The folder that `project` led to when a caller last started the task.
    pub project_id: Option<FileId>,
    pub keeper: Option<Process>,
    /// The container or machine that the keeper is in.
    pub site: Option<Site>,
    /// The keys of a definition that the keeper knows.
    #[serde(default = "SpecKeys::of_first_version")]
    pub keeper_keys: SpecKeys,
    /// The keeper answers the queries of the run's program to its terminal.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub answers_queries: bool,
    /// A random value in the environment of all of the run's processes.
    pub marker: String,
    pub log: Log,
    pub log_start: u64,
    /// Where the log ended when this was written.
    pub log_end: u64,
    /// Where it ended when a line was last sent to a pipe. No echo shows that a prompt there is answered.
    pub log_end_at_input: Option<u64>,
    /// Grows with every change, so that a waiter can say what it has seen.
    pub revision: u64,
    pub definition: Definition,
    pub origin: Origin,
    /// The last ends, newest first.
    pub history: Vec<EndedRun>,
}

/// What to run, and where that came from.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// With the overlay applied.
    pub spec: Spec,
    /// The task file that declares it.
    pub source: Option<PathBuf>,
    /// Where calls departed from the task file.
    #[serde(default)]
    pub overlay: Overlay,
    /// A hash of the variables in its env files.
    pub env_digest: Option<u64>,
}

impl Definition {
    /// A definition that comes from a call, and from no task file.
    pub fn inline(spec: Spec) -> Self {
        Self { spec, source: None, overlay: Overlay::default(), env_digest: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingRestart {
    /// That of the next run.
    pub definition: Definition,
    pub waiting_for: String,
}

/// Who started a task.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The call's directory, by which the task is found if a task file appears or vanishes nearby.
    pub directory: PathBuf,
    /// The caller's own project, whose journal also gets the task's events.
    pub project: PathBuf,
    /// Set if the caller was on another machine.
    pub checkout: Option<super::Checkout>,
    pub conversation: Option<String>,
    /// An id of the call, by which a hook, a repeated remote request or an `up` recognises its tasks.
    pub tool_use: Option<String>,
    pub wake: Option<Wake>,
    /// It was started for a dependant, so its success is not announced.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_dependency: bool,
}

/// A way to wake an idle agent when its job ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Wake {
    /// Run `codex queue` for the thread that started the job.
    Codex,
}

/// One run that is over.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EndedRun {
    pub run: u32,
    pub end: End,
    pub pid: Option<u32>,
    pub started_at: Timestamp,
    /// Unknown for a lost run.
    pub ended_at: Option<Timestamp>,
    pub log_start: u64,
    pub log_end: u64,
    /// A copy of the end of the output, in case the temporary folder is cleaned.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub last_lines: String,
}

impl EndedRun {
    /// `None` if its command never started, or nobody saw its end.
    pub fn duration(&self) -> Option<Duration> {
        self.pid.and(self.ended_at).map(|ended_at| ended_at.since(self.started_at))
    }
}

impl Record {
    /// A task whose first run has yet to begin.
    pub fn new(
        name: Name,
        project: PathBuf,
        log: Log,
        definition: Definition,
        origin: Origin,
    ) -> Self {
        Self {
            name,
            project,
            state: State::Starting,
            reason: None,
            waiting_for: None,
            is_queued: false,
            owes_answer: false,
            run: 0,
            leaving: false,
            interrupted: false,
            restarting: false,
            pending_restart: None,
            restart_blocked_by: None,
            restarts: 0,
            restart_at: None,
            started_at: Timestamp::now(),
            port: None,
            ports: Vec::new(),
            url: None,
            listeners: Listeners::default(),
            known_servers: None,
            upstream_ports: BTreeMap::new(),
            process: None,
            adopted: Vec::new(),
            lost_runs: Vec::new(),
            has_run_stop_command: false,
            project_id: None,
            keeper: None,
            site: None,
            keeper_keys: SpecKeys::of_this_version(),
            answers_queries: false,
            marker: String::new(),
            log,
            log_start: 0,
            log_end: 0,
            log_end_at_input: None,
            revision: 0,
            definition,
            origin,
            history: Vec::new(),
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.definition.spec
    }

    /// The state that callers see. The released versions could not read `queued` in a record.
    pub fn shown_state(&self) -> State {
        if self.is_queued && self.state == State::Starting { State::Queued } else { self.state }
    }

    /// Whether a run is under way. Where the state is unknown, the command's process tells.
    pub fn is_alive(&self) -> bool {
        match self.state {
            State::Unknown => self.process.as_ref().is_some_and(Process::is_alive),
            state => state.is_alive(),
        }
    }

    /// Whether a run is under way and stays so, or is about to be replaced by the next.
    pub fn stays_alive(&self) -> bool {
        self.state.is_alive() && (self.state != State::Stopping || self.restarting)
    }

    /// Whether it is active, and nobody has asked it to stop.
    pub fn is_wanted(&self) -> bool {
        self.state.is_active() && !self.leaving
    }

    /// Whether it is a service that `taskward resume` starts again.
    pub fn is_resumable(&self) -> bool {
        // A reboot can change the device number in `project_id`, so only the path is asked for.
        self.interrupted
            && !self.state.is_active()
            && self.spec().kind == Kind::Service
            && self.project.is_dir()
    }

    /// Whether a change of its entry applies at once. A job that has exited is not run again.
    pub fn is_reloadable(&self) -> bool {
        let has_exited = self.state == State::Stopping && !self.restarting;
        self.is_wanted() && !(has_exited && self.spec().kind == Kind::Job)
    }

    /// Whether it is alive, and its keeper has found that its main listener is gone.
    ///
    /// A keeper of another version may give only a sentence, which could mean something else. So a
    /// caller may wait for the listener or quote the reason, but may not say that one was lost.
    pub fn lacks_listener(&self) -> bool {
        self.state == State::Running
            && match self.reason {
                Some(Reason::ListenerLost(_)) => true,
                Some(Reason::Unknown(_)) => self.ports.is_empty(),
                _ => false,
            }
    }

    /// When it ended. A lost one counts from its last output, or else from its start.
    pub fn last_active_at(&self) -> Timestamp {
        let ended_at = self.history.first().and_then(|ended| ended.ended_at);
        ended_at.or_else(|| self.output().last_output_at()).unwrap_or(self.started_at)
    }

    /// Such a run cannot have been quiet for `span`, which spares reading its log.
    pub fn is_younger_than(&self, span: Duration) -> bool {
        Timestamp::now().since(self.started_at) < span
    }

    /// The current run, or the next one during a restart.
    pub fn target_run(&self) -> u32 {
        self.run + u32::from(self.restarting)
    }

    /// [`Record::target_run`], or the run that a pending restart may yet begin.
    pub fn intended_run(&self) -> u32 {
        self.target_run() + u32::from(self.pending_restart.is_some())
    }

    /// The definition of [`Record::intended_run`].
    pub fn intended_definition(&self) -> &Definition {
        self.pending_restart.as_ref().map_or(&self.definition, |it| &it.definition)
    }

    /// What keeps it from having a verdict, or from being restarted.
    pub fn awaited(&self) -> Option<&str> {
        let of_restart = self.pending_restart.as_ref().map(|it| &*it.waiting_for);
        of_restart.or(self.waiting_for.as_deref())
    }

    /// The port that dependants connect to.
    pub fn main_port(&self) -> Option<u16> {
        let of_url = || Some(self.url.as_ref()?.parse::<Url>().ok()?.port());
        let first =
            || self.ports.iter().copied().find(|it| !self.listeners.side_ports.contains(it));
        self.port.or_else(of_url).or_else(first)
    }

    pub fn ended_run(&self, run: u32) -> Option<&EndedRun> {
        self.history.iter().find(|ended| ended.run == run)
    }

    /// Whether `run` has ended, or will now never begin.
    pub fn has_run_ended(&self, run: u32) -> bool {
        self.run > run || !(self.state.is_alive() || self.restarting)
    }

    /// The record as it stood when `run` had ended, if later runs have begun since.
    pub fn at_end_of_run(mut self, run: u32) -> Self {
        let Some(ended) = self.ended_run(run).filter(|_| self.run > run).cloned() else {
            return self;
        };
        self.history.retain(|ended| ended.run <= run);
        Self {
            run,
            started_at: ended.started_at,
            log_start: ended.log_start,
            log_end: ended.log_end,
            process: None,
            ..self
        }
        .ended_as(ended.end.state, ended.end.reason)
    }

    /// Adds the current run's end to the history.
    pub fn close_run(&mut self, end: End, ended_at: Option<Timestamp>, last_lines: String) {
        let ended = EndedRun {
            run: self.run,
            end,
            pid: self.process.as_ref().map(|process| process.pid),
            started_at: self.started_at,
            ended_at,
            log_start: self.log_start,
            log_end: self.log_end,
            last_lines,
        };
        self.history.insert(0, ended);
        self.history.truncate(HISTORY);
        self.history.iter_mut().skip(HISTORY_WITH_LINES).for_each(|it| it.last_lines.clear());
    }

    /// Where the output of `run` begins, and where it ends unless it is the latest.
    pub fn span_of(&self, run: u32) -> Option<(u64, Option<u64>)> {
        match self.ended_run(run) {
            Some(ended) if ended.ended_at.is_some() || run != self.run => {
                Some((ended.log_start, Some(ended.log_end)))
            }
            _ => (run == self.run).then_some((self.log_start, None)),
        }
    }

    /// Where the output of the runs that began at or after `time` starts, if any did.
    pub fn output_since(&self, time: Timestamp) -> Option<Cursor> {
        let earlier = self.history.iter().map(|it| (it.started_at, it.log_start));
        let runs = earlier.chain([(self.started_at, self.log_start)]);
        let start = runs.filter(|(at, _)| *at >= time).map(|(_, start)| start).min()?;
        Some(Cursor::at(&self.log, start))
    }

    /// The task's output as it is now.
    pub fn output(&self) -> Reader {
        let log_state = if self.state.is_alive() { LogState::Growing } else { LogState::Finished };
        Reader::open(&self.log, self.log_end, log_state)
    }

    /// What the run shows at the end of `output`, while it uses its terminal's alternate screen.
    pub fn full_screen(&self, output: &Reader) -> Option<FullScreen> {
        let has_terminal = self.answers_queries && self.state.is_alive();
        has_terminal.then(|| output.full_screen(&self.log, self.log_start))?
    }

    /// Whether the project's folder was deleted, even if something has made its path again.
    pub fn is_project_gone(&self) -> bool {
        match self.project_id {
            Some(id) => id.is_gone_from(&self.project),
            None => self.project.try_exists().is_ok_and(|exists| !exists),
        }
    }

    /// The record of a task whose keeper ended without writing an end, perhaps in a `panic`.
    pub(super) fn into_lost(mut self, panic: Option<String>) -> Self {
        let panic = panic.map(Reason::KeeperPanicked);
        self.interrupted |= !self.leaving;
        if self.ended_run(self.run).is_some() {
            // Between runs no exit status was lost, only the restart.
            let state = self.history[0].end.state;
            return self.ended_as(state, Some(panic.unwrap_or(Reason::RestartLost)));
        }
        let reason = panic.unwrap_or(Reason::KeeperLost);
        self.log_end = self.output().end();
        self.close_run(End::because(State::Lost, reason.clone()), None, String::new());
        self.ended_as(State::Lost, Some(reason))
    }

    fn ended_as(self, state: State, reason: Option<Reason>) -> Self {
        Self {
            state,
            reason,
            waiting_for: None,
            is_queued: false,
            owes_answer: false,
            leaving: false,
            restarting: false,
            pending_restart: None,
            restart_blocked_by: None,
            restart_at: None,
            ports: Vec::new(),
            url: None,
            listeners: Listeners::default(),
            ..self
        }
    }
}
