//! Keeps live tasks in step with their task files, for as long as a server runs.
//!
//! Any number of servers may do this at once: converging is idempotent, and the one that acts is
//! the one that says so.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::Notify, time::timeout};

use super::{
    Call, Caller, Ensure, EnsureStatus, Place, Supervisor,
    converge::{Convergence, Intent},
    definition,
    stopper::Stopper,
};
use crate::{
    config::TaskFile,
    error::{ErrorCode, Result},
    remote,
    store::{EventKind, Position, Record, TaskDir, files},
    task::{Name, Reason, State},
    watch::{FileWatcher, changed_at},
};

/// A save is several events, and the file is whole only after the last.
const DEBOUNCE: Duration = Duration::from_millis(50);
const LONGEST_BURST: Duration = Duration::from_secs(1);

/// What a project's files were when they were last applied.
#[derive(PartialEq)]
struct Snapshot {
    names: BTreeSet<Name>,
    /// The task file first, then its env files, each with a hash of its text.
    files: Vec<(PathBuf, Option<u64>)>,
}

impl Supervisor {
    /// Applies every later change of the task files of this supervisor's project, and of those in
    /// which it ensures a task. Never returns, and starts nothing until a file changes.
    pub async fn reload_on_change(&self) {
        let mut visited = self.0.visited.subscribe();
        let own = self.project_of(&self.0.directory);
        let mut snapshots = BTreeMap::from([(own.clone(), self.snapshot(&own))]);
        // The client's handshake goes first. A change meanwhile shows against the snapshot.
        let _ = timeout(DEBOUNCE, visited.wait_for(|projects| !projects.is_empty())).await;
        let changes = Arc::new(Notify::new());
        let ringer = changes.clone();
        let mut watcher = FileWatcher::new(move || ringer.notify_one());
        // A reboot leaves the tasks on other hosts running, with nobody here to tell of them.
        self.own_call(&Caller::default()).iter().for_each(remote::revive_escorts);
        loop {
            let own = self.project_of(&self.0.directory);
            // A task file that appears between here and the project's root makes another root.
            let inner =
                self.0.directory.ancestors().take_while(|dir| *dir != own && dir.starts_with(&own));
            let candidates: Vec<_> = inner.map(|dir| self.task_file(dir)).collect();
            for project in visited.borrow_and_update().iter().cloned().chain([own]) {
                snapshots.entry(project).or_insert_with_key(|project| self.snapshot(project));
            }
            let files = snapshots.values().flat_map(|it| &it.files).map(|(path, _)| path.clone());
            watcher.set(&files.chain(candidates).collect::<Vec<_>>());
            // Looking after the watch is set leaves no moment in which a change goes unseen.
            let mut has_changed = !snapshots.contains_key(&self.project_of(&self.0.directory));
            for (project, known) in &mut snapshots {
                let current = self.snapshot(project);
                if current != *known {
                    has_changed = true;
                    let _ = self.reload(project, &std::mem::replace(known, current).names).await;
                }
            }
            if !has_changed {
                tokio::select! {
                    () = changes.notified() => settle(&changes).await,
                    _ = visited.changed() => {}
                }
            }
        }
    }

    pub(crate) fn follow_task_file_of(&self, project: &Path) {
        self.0.visited.send_if_modified(|projects| projects.insert(project.to_owned()));
    }

    fn snapshot(&self, project: &Path) -> Snapshot {
        let declarations = self.declarations(project);
        let env_files: BTreeSet<_> =
            declarations.tasks().flat_map(|(_, spec)| &spec.env_file).collect();
        let paths = [&declarations.path].into_iter().chain(env_files);
        let content = |path: &Path| Some(files::hash(TaskFile::read_text(path).ok()??.as_bytes()));
        Snapshot {
            names: declarations.names().cloned().collect(),
            files: paths.map(|path| (path.clone(), content(path))).collect(),
        }
    }

    async fn reload(&self, project: &Path, known: &BTreeSet<Name>) -> Result<()> {
        let call = self.call(&Caller::default(), &Place::at(project))?;
        call.policy()?.permit_writing()?;
        let declarations = call.declarations();
        if call.project != project || !declarations.is_current {
            return Ok(());
        }
        let here = async {
            if !call.state().exists() {
                return Ok(());
            }
            declarations.remember(&call.state())?;
            let call = call.clone().apply_task_file().await?;
            retry_broken(&call).await;
            if call.state().is_up() {
                start_added(&call, known).await;
            }
            Ok(())
        };
        tokio::join!(here, remote::reload(&call)).0
    }
}

impl Call {
    /// Restarts, updates or stops the live tasks that came from the task file, as it now says.
    /// Gives the call with the version of the file that was applied last.
    pub async fn apply_task_file(mut self) -> Result<Self> {
        while let Some(newer) = self.apply_until_superseded().await? {
            self = newer;
        }
        Ok(self)
    }

    /// A stop can take seconds, after which this version of the file must not undo a later one.
    async fn apply_until_superseded(&self) -> Result<Option<Self>> {
        let declarations = self.declarations();
        let read = |dir: TaskDir| dir.read().ok()?.map(|record| (dir, record));
        let mut live: Vec<_> =
            self.state().active_task_dirs()?.into_iter().filter_map(read).collect();
        live.retain(|(_, record)| {
            record.is_reloadable() && record.definition.source.as_ref() == Some(&declarations.path)
        });
        let removed =
            live.extract_if(.., |(_, record)| declarations.get(&record.name).is_none()).collect();
        // They go first, since a renamed task wants its port back.
        stop_removed(self, removed).await;
        let mut convergence = Convergence::new(self);
        // Dependencies first, so that each is restarted as a reload and keeps its environment.
        live.sort_by_cached_key(|(_, it)| {
            declarations.get(&it.name).map(|spec| declarations.upstream(spec).len())
        });
        for (dir, record) in live {
            let lock = dir.lock().await;
            if let Some(newer) = self.with_newer_task_file() {
                return Ok(Some(newer));
            }
            let converged = match lock {
                Ok(lock) => convergence.converge_in(lock, &record.name, &Intent::Reload).await,
                Err(error) => Err(error),
            };
            match converged {
                Ok(done) if done.status == EnsureStatus::Restarted => {
                    let note = format!("was restarted: its {} changed", done.changed.join(", "));
                    dir.record_event(&done.record, EventKind::Note(note));
                }
                Ok(_) => {}
                Err(purged) if purged.code == ErrorCode::NotFound => {}
                Err(error) => {
                    announce_once(self, &dir, &record, format!("runs on as it was: {error}")).await
                }
            }
        }
        Ok(None)
    }
}

async fn settle(changes: &Notify) {
    let burst = async { while timeout(DEBOUNCE, changes.notified()).await.is_ok() {} };
    let _ = timeout(LONGEST_BURST, burst).await;
}

async fn stop_removed(call: &Call, removed: Vec<(TaskDir, Record)>) {
    let reason = Reason::EntryRemoved;
    for (dir, record) in &removed {
        announce_once(call, dir, record, format!("was stopped: {reason}")).await;
    }
    let _ = Stopper::new(call, reason, None)
        .stop(removed.into_iter().map(|(dir, _)| dir).collect())
        .await;
}

/// Starts again each task that failed on being restarted, if its entry has changed since: the
/// typo that a reload applied is mended by the next.
async fn retry_broken(call: &Call) {
    let is_due = |record: Record| {
        let was_restart = record.history.get(1).is_some_and(|before| before.end.is_replaced);
        record.state == State::Failed && was_restart && definition::entry_differs(call, &record)
    };
    for name in call.declarations().names() {
        let dir = call.state().task_dir(name);
        let is_due = || dir.read().ok().flatten().is_some_and(is_due);
        // Asked again with the turn, since another server may have been quicker.
        if is_due()
            && let Ok(lock) = dir.lock().await
            && is_due()
            && Convergence::new(call).converge_in(lock, name, &Intent::as_declared()).await.is_ok()
        {
            call.note(name, "was started again: its entry changed after it had failed".into());
        }
    }
}

async fn start_added(call: &Call, known: &BTreeSet<Name>) {
    let mut convergence = Convergence::new(call);
    let declarations = call.declarations();
    let saved_at = declarations.saved_at;
    for (name, spec) in declarations.tasks() {
        if known.contains(name) || !spec.autostart {
            continue;
        }
        let Ok(lock) = call.task_dir_for_start(name).lock().await else { continue };
        // Another server may have started it, and a job may even have ended since.
        let started_here = lock.task_dir().read().ok().flatten().map(|record| record.started_at);
        if started_here.max(remote::last_claim(call, name)).is_some_and(|at| Some(at) >= saved_at) {
            continue;
        }
        let status = if spec.host.is_some() {
            let request = Ensure { wait_secs: Some(0.0), ..Ensure::new(name.as_str()) };
            remote::perform(call, request).await.map(|ensured| ensured.status)
        } else {
            convergence
                .converge_in(lock, name, &Intent::as_declared())
                .await
                .map(|done| done.status)
        };
        match status {
            Ok(EnsureStatus::AlreadyRunning) => {}
            Ok(_) => call.note(name, "was started: it is new in the task file".into()),
            Err(error) => {
                let text = format!("is new in the task file, and was not started: {error}");
                if let Ok(_lock) = call.state().task_dir(name).lock().await
                    && !was_said(call, name, 0, &text)
                {
                    call.note(name, text);
                }
            }
        }
    }
}

/// Every server finds the same, and one says so.
async fn announce_once(call: &Call, dir: &TaskDir, record: &Record, text: String) {
    if let Ok(_lock) = dir.lock().await
        && !was_said(call, &record.name, record.run, &text)
    {
        dir.record_event(record, EventKind::Note(text));
    }
}

/// Whether a server has said this of a run since its files were saved. Needs the task's turn.
fn was_said(call: &Call, name: &Name, run: u32, text: &str) -> bool {
    let declarations = call.declarations();
    let env_files = declarations.get(name).into_iter().flat_map(|spec| &spec.env_file);
    let saved_at = env_files.map(|path| changed_at(path)).fold(declarations.saved_at, Ord::max);
    let (news, events) =
        (EventKind::Note(text.into()), call.state().events(&mut Position::default()));
    events
        .iter()
        .any(|it| (&it.name, it.run, &it.news) == (name, run, &news) && Some(it.at) >= saved_at)
}
