//! Keeps live tasks in step with their task files, for as long as a server runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::Notify, time::timeout};

use super::{Caller, Supervisor, route};
use crate::{
    api::{Ensure, EnsureStatus, Ensured, Place},
    config::TaskFile,
    context::Call,
    error::{Error, Result},
    local::{self, Convergence, Intent},
    remote::{self, RemoteTasks},
    store::{files, project_on_host},
    task::{Name, Timestamp},
    watch::FileWatcher,
};

/// A save is several events, and the file is whole only after the last.
const DEBOUNCE: Duration = Duration::from_millis(50);
const MAX_DEBOUNCE: Duration = Duration::from_secs(1);

/// What a project's files were when they were last applied.
#[derive(PartialEq)]
struct Snapshot {
    names: BTreeSet<Name>,
    /// The task file first, then its env files, each with a hash of its text.
    files: Vec<(PathBuf, Option<u64>)>,
}

/// The new entries of one project that could not be started, each with the time of the save that
/// added it. Every later save tries them again.
type Unstarted = BTreeMap<Name, Option<Timestamp>>;

impl Supervisor {
    /// Applies every later change of the task files of this supervisor's project, and of those in
    /// which it ensures a task. Never returns, and starts nothing until a file changes.
    pub async fn reload_on_change(&self) {
        let mut ensured = self.0.ensured_projects.subscribe();
        let own = self.project();
        let mut snapshots = BTreeMap::from([(own.clone(), self.snapshot(&own))]);
        // Setting up the watcher is put off, so that it does not delay the MCP handshake. A change
        // in the meantime is found by comparing with the snapshot.
        let _ = timeout(DEBOUNCE, ensured.wait_for(|projects| !projects.is_empty())).await;
        let mut unstarted = BTreeMap::<PathBuf, Unstarted>::new();
        let changes = Arc::new(Notify::new());
        let notifier = changes.clone();
        let mut watcher = FileWatcher::new(move || notifier.notify_one());
        // A reboot leaves the tasks on other hosts running, with nobody here to tell of them.
        self.call(&Caller::default()).iter().for_each(remote::revive_forwarders);
        loop {
            let own = self.project();
            // A task file that appears between here and the project's root makes another root.
            let inner =
                self.0.directory.ancestors().take_while(|dir| *dir != own && dir.starts_with(&own));
            let candidates: Vec<_> = inner.map(|dir| self.0.task_file(dir)).collect();
            for project in ensured.borrow_and_update().iter().cloned().chain([own]) {
                snapshots.entry(project).or_insert_with_key(|project| self.snapshot(project));
            }
            let files = snapshots.values().flat_map(|it| &it.files).map(|(path, _)| path.clone());
            watcher.set(&files.chain(candidates).collect::<Vec<_>>());
            // Looking after the watch is set leaves no moment in which a change goes unseen.
            let mut has_changed = !snapshots.contains_key(&self.project());
            for (project, known) in &mut snapshots {
                let current = self.snapshot(project);
                if current != *known {
                    has_changed = true;
                    let names = std::mem::replace(known, current).names;
                    let unstarted = unstarted.entry(project.clone()).or_default();
                    let _ = self.reload(project, &names, unstarted).await;
                }
            }
            if !has_changed {
                tokio::select! {
                    () = changes.notified() => debounce(&changes).await,
                    _ = ensured.changed() => {}
                }
            }
        }
    }

    fn snapshot(&self, project: &Path) -> Snapshot {
        let declarations = self.0.declarations(project);
        let env_files: BTreeSet<_> =
            declarations.tasks().flat_map(|(_, spec)| &spec.env_file).collect();
        let paths = [&declarations.path].into_iter().chain(env_files);
        let content = |path: &Path| Some(files::hash(TaskFile::read_text(path).ok()??.as_bytes()));
        Snapshot {
            names: declarations.names().cloned().collect(),
            files: paths.map(|path| (path.clone(), content(path))).collect(),
        }
    }

    async fn reload(
        &self,
        project: &Path,
        known: &BTreeSet<Name>,
        unstarted: &mut Unstarted,
    ) -> Result<()> {
        let call = self.call_at(&Caller::default(), &Place::at(project))?;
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
            let call = local::apply_task_file(call.clone()).await?;
            local::retry_failed_restarts(&call).await;
            if call.state().is_up() {
                start_added(&call, known, unstarted).await;
            } else {
                unstarted.clear();
            }
            Ok(())
        };
        tokio::join!(here, remote::reload(&call)).0
    }
}

async fn debounce(changes: &Notify) {
    let burst = async { while timeout(DEBOUNCE, changes.notified()).await.is_ok() {} };
    let _ = timeout(MAX_DEBOUNCE, burst).await;
}

/// Starts the `autostart` entries that are not among the `known`, or that are still `unstarted`.
async fn start_added(call: &Call, known: &BTreeSet<Name>, unstarted: &mut Unstarted) {
    let (mut convergence, declarations) = (Convergence::new(call), call.declarations());
    let earlier = std::mem::take(unstarted);
    for (name, spec) in declarations.tasks().filter(|(_, spec)| spec.autostart) {
        let added_at = match earlier.get(name) {
            Some(added_at) => *added_at,
            None if known.contains(name) => continue,
            None => declarations.saved_at,
        };
        // Several servers see each reload. All that follows happens under this one lock.
        let dir = match &spec.host {
            // A host that shares this state folder takes the task's own lock to start it.
            Some(host) => {
                call.store().project(&project_on_host(host, &call.project)).task_dir(name)
            }
            None => call.task_dir_for_start(name),
        };
        let Ok(lock) = dir.lock().await else { continue };
        // Another server may have started it, and a job may even have ended since.
        let here = call.task_dir_for_start(name).read().ok().flatten();
        let started_at = here.map(|it| it.started_at).max(RemoteTasks::of(call).last_claim(name));
        if started_at.is_some() && started_at >= added_at {
            continue;
        }
        let status = async {
            if spec.host.is_none() {
                let intent = Intent::as_declared();
                return Ok(convergence.converge_locked(&lock, name, &intent).await?.status);
            }
            let request = Ensure { wait_secs: Some(0.0), ..Ensure::new(name.as_str()) }.into();
            match route::choose(call, &request)? {
                Some(route) => {
                    Ok(Ensured::try_from(remote::forward(call, &route, request).await?)?.status)
                }
                None => {
                    Err(Error::invalid("a task of its name runs on this machine; stop that first"))
                }
            }
        };
        match status.await {
            Ok(EnsureStatus::AlreadyRunning) => {}
            Ok(_) => call.note(name, "was started: it is new in the task file".into()),
            Err(error) => {
                let text = format!("is new in the task file, and was not started: {error}");
                local::note_once(call, &lock, name, text);
                unstarted.insert(name.clone(), added_at);
            }
        }
    }
}
