//! The task as its keeper holds it: the record, the configuration and the log.

use std::{
    cell::{Cell, Ref, RefCell},
    path::PathBuf,
    rc::Rc,
};

use tokio::sync::watch;

use super::{
    environment::{Environment, Variables},
    idle::Idle,
    membership::{Membership, PLACES_VARIABLE},
    protocol::{Dependency, Launch, RunConfig, Starter},
};
use crate::{
    error::Result,
    logs::{Content, Stream, Writer},
    os::{Claim, MARKER_VARIABLE, Ownership, Process, Site, files::FileId},
    store::{EventKind, Record, TaskDir},
    task::{Reason, Spec, State},
};

pub struct LiveTask {
    pub dir: TaskDir,
    pub idle: Idle,
    /// The connection of each person who is attached holds a clone.
    pub attachment: Rc<()>,
    /// Fires when the record is published, on output, and when a file watcher is set up.
    pub changes: watch::Sender<()>,
    /// Fires when the definition is replaced.
    pub redefinitions: watch::Sender<()>,
    pub log: RefCell<Writer>,
    /// This outlives each run, since what a run releases stays below the keeper.
    pub ownership: RefCell<Ownership>,
    /// The current run's place in its queue.
    pub queue: RefCell<Option<Membership>>,
    /// The file whose lock shows that this keeper lives.
    alive: FileId,
    /// Holds the project's folder open, so that no other folder can get its identity.
    claim: RefCell<Option<Claim>>,
    record: RefCell<Record>,
    /// The record has changes that the status file lacks.
    is_unsaved: Cell<bool>,
    config: RefCell<RunConfig>,
    environment: RefCell<Environment>,
    watched: RefCell<WatchedFiles>,
}

/// The files whose changes restart a task.
#[derive(Clone, Default, PartialEq)]
pub struct WatchedFiles {
    pub root: PathBuf,
    pub globs: Vec<String>,
}

impl LiveTask {
    /// Continues the log, the run numbers and the history of `previous`.
    pub fn new(launch: Launch, previous: Option<Record>, alive: FileId) -> Self {
        let Launch { dir, name, project, log, config, starter, .. } = launch;
        // After a purge, a waiter must not find its revision in a new task of the same name.
        let first_revision = u64::from(log.id) << 20;
        let lost_runs = previous.as_ref().map(Record::runs_to_clear).unwrap_or_default();
        let known_servers = previous.as_ref().and_then(|last| last.known_servers.clone());
        let (run, written, revision, history) = previous
            .map(|last| (last.run, last.log_end, last.revision, last.history))
            .unwrap_or((0, 0, first_revision, Vec::new()));
        let writer = Writer::open(log.clone(), written, config.log_limit);
        let record = Record {
            run,
            keeper: Process::current(),
            site: Site::current().cloned(),
            log_start: written,
            log_end: written,
            revision,
            history,
            lost_runs,
            known_servers,
            ..Record::new(name, project, log, config.definition.clone(), starter.origin)
        };
        let task = Self {
            dir,
            ownership: RefCell::default(),
            queue: RefCell::default(),
            alive,
            claim: RefCell::default(),
            idle: Idle::new(),
            attachment: Rc::default(),
            changes: watch::Sender::new(()),
            redefinitions: watch::Sender::new(()),
            log: RefCell::new(writer),
            record: RefCell::new(record),
            is_unsaved: Cell::new(true),
            config: RefCell::new(config),
            environment: RefCell::new(starter.environment),
            watched: RefCell::default(),
        };
        task.claim_project();
        task
    }

    /// Binds the task to the folder that its project's path leads to now.
    fn claim_project(&self) {
        let Ok(claim) = Claim::open(&self.record().project, self.dir.claim_key()) else { return };
        claim.take();
        self.change(|record| record.project_id = Some(claim.folder_id));
        self.claim.replace(Some(claim));
    }

    pub fn give_up_claim(&self) {
        self.claim.take();
    }

    /// An older keeper of this same task, whose state was deleted or whose project has moved.
    pub fn forgotten_keeper(&self) -> Option<Process> {
        let rival = self.claim.borrow().as_ref()?.rival()?;
        rival.by_age(self.record().keeper.as_ref()?).is_lt().then_some(rival)
    }

    /// If this is true, the task's folder may be a namesake's, and nothing may be written there.
    pub fn is_state_removed(&self) -> bool {
        self.dir.is_removed(self.alive)
    }

    /// Why nobody can want or reach the task any more, if that is so.
    pub fn reason_to_leave(&self) -> Option<Reason> {
        if self.record().is_project_gone() {
            return Some(Reason::ProjectDeleted);
        }
        self.is_state_removed().then_some(Reason::StateDeleted)
    }

    pub fn record(&self) -> Ref<'_, Record> {
        self.record.borrow()
    }

    pub fn spec(&self) -> Ref<'_, Spec> {
        Ref::map(self.record(), Record::spec)
    }

    pub fn config(&self) -> Ref<'_, RunConfig> {
        self.config.borrow()
    }

    /// The environment that a run would get now.
    pub fn variables(&self) -> Variables {
        let (record, environment) = (self.record(), self.environment.borrow());
        let mut variables =
            environment.for_task(self.dir.project(), &record.project, record.port, &self.config());
        variables.set(MARKER_VARIABLE, &record.marker);
        if let Some(membership) = &*self.queue.borrow() {
            let outer = self.outer_places();
            variables
                .set(PLACES_VARIABLE, format!("{outer} {}", membership.place_id()).trim_start());
        }
        variables
    }

    /// The places in queues that are held by the jobs which started this task.
    pub fn outer_places(&self) -> String {
        self.environment.borrow().get(PLACES_VARIABLE).unwrap_or_default()
    }

    /// The dependencies to wait for. Automatic restarts after this get none.
    pub fn take_needs(&self) -> Vec<Dependency> {
        std::mem::take(&mut self.config.borrow_mut().needs)
    }

    pub fn set_starter(&self, Starter { origin, environment }: Starter) {
        self.change(|record| record.origin = origin);
        self.environment.replace(environment);
        self.claim_project();
    }

    pub fn set_config(&self, config: RunConfig) {
        self.change(|record| record.definition = config.definition.clone());
        self.log.borrow_mut().set_limit(config.log_limit);
        self.config.replace(config);
        self.redefinitions.send_replace(());
        self.reserve_space();
    }

    pub fn reserve_space(&self) {
        if !self.is_state_removed() {
            self.dir.reserve_space(&self.record());
        }
    }

    /// Changes the record in memory. Callers see that after [`LiveTask::publish`].
    pub fn change(&self, change: impl FnOnce(&mut Record)) {
        let mut record = self.record.borrow_mut();
        let before = record.clone();
        change(&mut record);
        if *record != before {
            record.revision += 1;
            self.is_unsaved.set(true);
        }
    }

    /// Writes the record if it has changed, and then wakes those who wait.
    pub fn publish(&self) {
        if self.is_unsaved() {
            let _ = self.save();
            self.changes.send_replace(());
        }
    }

    /// Writes the status file. After a failure, `periodic` tries again.
    pub fn save(&self) -> Result<()> {
        let log_end = self.log_end();
        self.record.borrow_mut().log_end = log_end;
        let saved = self.dir.write_as_keeper(&self.record(), self.alive);
        self.is_unsaved.set(saved.is_err());
        saved
    }

    pub fn is_unsaved(&self) -> bool {
        self.is_unsaved.get()
    }

    /// Adds a note to the project's journal. `text` follows the task's name.
    pub fn note(&self, text: String) {
        self.record_event(&self.record(), EventKind::Note(text));
    }

    /// Decides whether a `once` job runs again, if this run was the job as it is declared. A run
    /// that did not complete may have undone the work of an earlier one.
    pub fn note_once_outcome(&self, state: State) {
        let Record { project, definition, restarting, .. } = &*self.record();
        // During a restart, the definition is already that of the next run.
        if !definition.spec.once
            || *restarting
            || definition.overlay.alters_commands()
            || self.is_state_removed()
        {
            return;
        }
        if state != State::Completed {
            self.dir.forget_completion();
        } else if let Err(error) = self.dir.note_completion(project, definition) {
            self.note(format!("has completed, but will run again: {error}"));
        }
    }

    pub fn record_event(&self, record: &Record, news: EventKind) {
        if !self.is_state_removed() {
            self.dir.record_event(record, news);
        }
    }

    pub fn append_output(&self, content: Content, stream: Stream, bytes: &[u8]) {
        self.log.borrow_mut().append_as(content, stream, bytes);
        self.idle.note_activity();
        self.changes.send_replace(());
    }

    pub fn log_end(&self) -> u64 {
        self.log.borrow().end()
    }

    pub fn files_to_watch(&self) -> WatchedFiles {
        WatchedFiles { root: self.spec().cwd.clone(), globs: self.spec().watch.clone() }
    }

    /// Notes that the setting up of a watcher for `files` has finished, or failed.
    pub fn set_watched(&self, files: WatchedFiles) {
        self.watched.replace(files);
        self.changes.send_replace(());
    }

    /// False while a watcher is still being set up.
    pub fn is_watch_ready(&self) -> bool {
        self.spec().watch.is_empty() || *self.watched.borrow() == self.files_to_watch()
    }

    /// Waits until `holds` is true, checking it whenever [`LiveTask::changes`] fires.
    pub async fn until(&self, holds: impl Fn() -> bool) {
        let _ = self.changes.subscribe().wait_for(|()| holds()).await;
    }
}
