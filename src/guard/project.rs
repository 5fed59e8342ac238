//! One project under the guard: its state on disk, its services, and the changes of its files.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    authors::{Action, Agent, Change},
    faults::{Alert, Occasion},
    state::{Service, Services, State},
};
use crate::{
    api::{Check, Checked, Verdict},
    check::{Edits, is_checked},
    context::Call,
    error::{Error, Result},
    os::LivenessLock,
    remote::RemoteTasks,
    store::{Lock, TaskDir, files},
    task::{Kind, Timestamp},
    watch::changed_at,
};

/// An edit tool that reports an older file than this has not changed it.
const OLDEST_EDIT: Duration = Duration::from_secs(10);
/// The time for a search that an agent waits for, which is made only when there is a fault to tell.
const QUICK_SEARCH: Duration = Duration::from_millis(200);
/// How much later than a saved file its folder may change.
const SAVE_TIME: Duration = Duration::from_millis(20);
const LONGEST_SEARCH: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct GuardedProject {
    call: Call,
}

impl GuardedProject {
    pub fn of(call: Call) -> Self {
        Self { call }
    }

    /// The project that `path` is in, if it has a service to check.
    pub fn around(call: &Call, path: &Path) -> Option<Self> {
        let folder = path.ancestors().find(|it| it.is_dir())?;
        let nearest = call.in_directory(Some(folder.to_str()?)).ok()?;
        // A project without a repository or a task file is just the folder that its agent works in.
        let has_root = nearest.workspace.is_root(&nearest.project);
        let candidates = nearest.project.ancestors().take(if has_root { 1 } else { usize::MAX });
        let mut projects = candidates.filter_map(|root| call.in_project(root).ok()).map(Self::of);
        projects.find(Self::has_services)
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    pub fn root(&self) -> &Path {
        &self.call.project
    }

    /// Records what `agent` did, and asks for a search.
    pub fn note(&self, agent: &Agent, action: &Action) -> Result<()> {
        let needs_search = match action {
            Action::BeganTurn | Action::Edited(_) | Action::Ran { .. } => true,
            Action::Stopping => {
                let state = self.read();
                state.has_open_edits(agent) || state.has_due(agent, Occasion::Stopping)
            }
            Action::ChangedNothing => false,
        };
        if !needs_search {
            return Ok(());
        }
        let edits: Vec<_> = action.paths().iter().filter_map(|it| self.fresh_edit(it)).collect();
        self.update(|state| {
            match action {
                Action::BeganTurn => {
                    state.calls.add_turn(agent);
                    state.written_by_app.clear();
                    // The app may have broken with no edit, as when its database was stopped.
                    state.needs_check |= !state.has_due(agent, Occasion::Working);
                }
                Action::Ran { duration, has_checked, .. } => {
                    if *has_checked {
                        let began = state.calls.start_of_command(agent, *duration);
                        state.claim_answers(&agent.session, began);
                    }
                    state.calls.add_command(agent, *duration);
                }
                // The agent's own requests may by now have reached what no check could.
                Action::Stopping => state.needs_check |= state.has_open_edits(agent),
                Action::ChangedNothing | Action::Edited(_) => {}
            }
            edits.iter().for_each(|edit| state.calls.add_edit(agent, edit.clone()));
            // A search would pass over an ignored file, such as `.env`.
            state.add_changes(edits);
            state.searches_asked += 1;
        })
    }

    /// Notes the answer to a caller's own check, so that the guard neither repeats it nor takes its
    /// faults for new ones.
    pub fn note_answer(&self, request: &Check, checked: &Checked) {
        let mut services = self.services();
        services.retain(|name, _| request.name().is_none_or(|it| it == name));
        let is_partial = request.path().is_some()
            || request.browser == Some(false)
            || request.wait_secs == Some(0.0);
        let says_enough = match checked.verdict {
            Verdict::Broken => true,
            Verdict::Ok => !is_partial,
            Verdict::Unknown => false,
        };
        if says_enough && !services.is_empty() {
            let session = self.call.caller.conversation.as_deref();
            // Where the state is read-only, the check is still worth its answer.
            let _ = self.update(|state| state.add_answer(checked, services, session));
        }
    }

    /// What `agent` has yet to hear, unless the files or the services have changed since the check.
    pub fn take_alert(&self, agent: &Agent, occasion: Occasion) -> Result<Option<Alert>> {
        let state = self.read();
        if state.needs_check || !state.has_due(agent, occasion) {
            return Ok(None);
        }
        // For a stop the worker has just searched, and there is no later chance to speak.
        if occasion == Occasion::Working {
            let services = self.services();
            let (changes, _) = self.find_changes(&state, &services, QUICK_SEARCH);
            if changes.iter().any(|it| state.is_overtaken_by(it)) || state.have_changed(&services) {
                return self.update(|state| state.searches_asked += 1).map(|()| None);
            }
        }
        self.update(|state| state.take_alert(agent, occasion, self.root()))
    }

    /// Records the changes of the files and services since the last search. This blocks.
    pub fn search(&self) -> Result<Vec<Change>> {
        let (state, services) = (self.read(), self.services());
        let (changes, newest) = self.find_changes(&state, &services, LONGEST_SEARCH);
        self.update(|now| {
            now.add_changes(changes.clone());
            now.needs_check |= now.have_changed(&services);
            now.searched_until = now.searched_until.max(newest);
            now.searches_done = state.searches_asked;
        })?;
        Ok(changes)
    }

    /// Takes the outcome of a check, unless a hook has reported since the last search.
    pub fn add_check(&self, checked: Option<&Checked>) -> Result<bool> {
        let services = self.services();
        self.update(|state| {
            let is_up_to_date = !state.is_search_due();
            if is_up_to_date {
                state.add_check(checked, services);
            }
            is_up_to_date
        })
    }

    pub fn has_worker(&self) -> bool {
        LivenessLock::is_held(&self.file("worker")).unwrap_or(false)
    }

    /// The right to be the project's one worker.
    pub fn take_worker_lock(&self) -> Result<Option<LivenessLock>> {
        let path = self.file("worker");
        LivenessLock::take(&path).map_err(|cause| Error::state("lock", &path, &cause))
    }

    /// A state that cannot be read only costs a check, so it starts anew.
    pub fn read(&self) -> State {
        let text = files::read(&self.file("state.json")).ok().flatten();
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> Result<T> {
        // Taking the lock would make the folder again after someone has deleted the state.
        if !self.call.store().root().exists() {
            return Err(Error::internal("the state folder is gone"));
        }
        let _lock = Lock::take_blocking(&self.file("lock"))?;
        let before = self.read();
        let mut state = before.clone();
        let outcome = change(&mut state);
        if state != before {
            files::write(&self.file("state.json"), serde_json::to_vec(&state).unwrap_or_default())?;
        }
        Ok(outcome)
    }

    /// The changes since the last search, and the time up to which they have now been looked for.
    fn find_changes(
        &self,
        state: &State,
        services: &Services,
        limit: Duration,
    ) -> (Vec<Change>, Option<Timestamp>) {
        // A command's edit may have restarted a service before the first search.
        let has_restarted = services.values().any(|it| it.has_earlier_run);
        let command_began = state.calls.start_of_first_command().filter(|_| has_restarted);
        let earliest = services.values().map(|it| it.started_at).chain(command_began).min();
        let since = state.searched_until.or(earliest).unwrap_or_else(Timestamp::now);
        let edits = Edits::find(self.root(), self.root(), since, Instant::now() + limit);
        let mut changes: Vec<_> =
            edits.files.into_iter().map(|it| Change { path: it.path, at: it.at }).collect();
        // A deletion shows only in its folder. Saving a file often changes that too.
        for path in edits.changed_folders {
            let Some(at) = changed_at(&path) else { continue };
            let explains =
                |file: &Change| file.path.parent() == Some(&path) && at <= file.at.plus(SAVE_TIME);
            if !changes.iter().any(explains) {
                changes.push(Change { path, at });
            }
        }
        changes.retain(|it| !state.written_by_app.contains(&it.path));
        (changes, edits.latest.or(Some(since)))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.call.state().guard_dir().join(name)
    }

    /// The change that an edit tool has just made at `path`, if that is in the project.
    fn fresh_edit(&self, path: &Path) -> Option<Change> {
        let path = path.canonicalize().ok()?;
        let inner = path.strip_prefix(self.root().canonicalize().ok()?).ok()?;
        let at = changed_at(&path).filter(|&at| Timestamp::now().since(at) < OLDEST_EDIT)?;
        Some(Change { path: self.root().join(inner), at })
    }

    /// Reads the few live tasks first, since a project may have a great many ended ones.
    pub fn has_services(&self) -> bool {
        let live = self.call.state().active_task_dirs().unwrap_or_default();
        !services_in(live).is_empty() || !self.services().is_empty()
    }

    fn services(&self) -> Services {
        let project = self.call.state();
        let dirs = [project.task_dirs(), project.external_task_dirs()];
        let mut services = services_in(dirs.into_iter().flatten().flatten().collect());
        for entry in RemoteTasks::of(&self.call).own() {
            if entry.task.kind == Kind::Service && entry.is_live() {
                let service = Service {
                    started_at: entry.claimed_at,
                    ended_at: None,
                    has_earlier_run: entry.task.run > Some(1),
                };
                services.insert(entry.task.name, service);
            }
        }
        services
    }
}

fn services_in(dirs: Vec<TaskDir>) -> Services {
    let records = dirs.into_iter().filter_map(|dir| dir.read().ok()?).filter(is_checked);
    let services = records.map(|record| {
        let ended_at = (!record.is_wanted()).then(|| record.last_active_at());
        let (started_at, has_earlier_run) = (record.started_at, record.run > 1);
        (record.name.to_string(), Service { started_at, ended_at, has_earlier_run })
    });
    services.collect()
}
