//! What a project remembers of its tasks on other hosts.
//!
//! ```text
//! remote/PROJECT/TASK/entry.json   where the task is, and how it was last seen
//!                     turn         locked by whoever changes the entry
//!                     alive        locked for as long as an escort lives
//!                     position     how much of the host's news the escort has passed on
//!                     end.json     what a wait for its end answered
//! ```

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    escort,
    protocol::{Address, encode},
    session::Mode,
};
use crate::{
    error::{Error, Result},
    http::Url,
    store::{Lock, Origin, Store, TaskDir, files},
    supervisor::{Call, Task},
    task::Timestamp,
};

const ENTRY: &str = "entry.json";

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub host: String,
    pub address: Address,
    pub mode: Mode,
    /// As the host last showed it.
    pub task: Task,
    /// Who started or ensured it. A task that was only looked at has none, and is not the project's.
    pub origin: Option<Origin>,
    /// It came from the project's task file.
    pub is_declared: bool,
    /// When a call last started or ensured it, by this machine's clock.
    pub claimed_at: Timestamp,
    /// It was seen alive, and no escort has seen its end.
    pub needs_escort: bool,
    /// The port of this machine that leads to its URL.
    pub port: Option<u16>,
}

/// What a call has to do with a task in its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Saw,
    /// It wants to learn of the task's end.
    Awaits,
    Started,
    Declared,
}

/// One project's tasks on other hosts.
pub struct RemoteTasks<'a> {
    call: &'a Call,
    dir: PathBuf,
}

/// One task's folder.
#[derive(Clone)]
pub struct Post(PathBuf);

impl<'a> RemoteTasks<'a> {
    pub fn of(call: &'a Call) -> Self {
        Self { call, dir: rosters(call.supervisor.store()).join(folder_of(&call.project)) }
    }

    /// Every project that has tasks of its own on other hosts.
    pub fn projects(call: &Call) -> Vec<PathBuf> {
        let store = call.supervisor.store();
        let project_of = |folder: &String| {
            let entries = RemoteTasks { call, dir: rosters(store).join(folder) }.own();
            let origins = entries.iter().filter_map(|entry| entry.origin.as_ref());
            let mut candidates = origins.flat_map(|origin| origin.directory.ancestors());
            candidates.find(|project| folder_of(project) == *folder).map(Path::to_owned)
        };
        files::names(&rosters(store)).unwrap_or_default().iter().filter_map(project_of).collect()
    }

    pub fn is_empty(&self) -> bool {
        !self.dir.exists()
    }

    pub fn all(&self) -> Vec<Entry> {
        let ids = files::names(&self.dir).unwrap_or_default();
        ids.iter().filter_map(|id| Post(self.dir.join(id)).entry()).collect()
    }

    /// The tasks that were started or ensured from the project, oldest first.
    ///
    /// A caller that is bound to the project reaches no host, so for it there are none.
    pub fn own(&self) -> Vec<Entry> {
        if self.call.caller.confined_to.is_some() {
            return Vec::new();
        }
        let mut entries = self.all();
        entries.retain(|entry| entry.origin.is_some());
        entries.sort_by_key(|entry| entry.claimed_at);
        entries
    }

    pub fn post(&self, host: &str, task: &Address) -> Post {
        let key = format!("{host}\0{}\0{}", task.project.display(), task.name);
        Post(self.dir.join(files::id(task.name.as_str(), key.as_bytes())))
    }

    /// Notes how `task` was seen, gives it an escort if it needs one, and makes it true from here.
    pub fn note(
        &self,
        host: &str,
        mode: Mode,
        address: Address,
        task: &mut Task,
        claim: Claim,
    ) -> Result<()> {
        address.label(task, host);
        let post = self.post(host, &address);
        if task.run.is_none() || (claim == Claim::Saw && task.url.is_none() && !post.0.exists()) {
            return Ok(());
        }
        let seen = Task { uptime_secs: 0, url: None, ..task.clone() };
        let _lock = post.lock()?;
        let known = post.entry();
        let mut entry = known.clone().unwrap_or_else(|| Entry {
            host: host.into(),
            address,
            mode,
            task: seen.clone(),
            origin: None,
            is_declared: false,
            claimed_at: Timestamp::now(),
            needs_escort: false,
            port: None,
        });
        let marks = entry.marks(self.call.supervisor.store());
        let is_new_run = entry.origin.is_none() || !entry.is_live() || seen.run != entry.task.run;
        if !entry.is_newer_than(&seen) {
            if seen.run < entry.task.run {
                // It was purged there, and its runs count from 1 again.
                let _ = fs::remove_dir_all(marks.path());
            }
            entry.needs_escort |= seen.state.is_active();
            (entry.task, entry.mode) = (seen, mode);
        }
        if matches!(claim, Claim::Started | Claim::Declared) {
            // A run stays the business of whoever started it.
            entry.origin = is_new_run.then(|| self.call.origin()).or(entry.origin);
            entry.claimed_at = Timestamp::now();
            entry.is_declared = claim == Claim::Declared;
            files::touch(&marks.path().join("remote"))?;
        }
        if known.as_ref() != Some(&entry) {
            post.write(ENTRY, &entry)?;
        }
        escort::provide(self.call, &post, &mut entry)?;
        if let Some(url) = task.url.take() {
            let through =
                url.parse::<Url>().ok().zip(entry.port).map(|(it, port)| it.through(port));
            // As the host gave it: with a path, or without even a slash.
            let path = url.match_indices('/').nth(2).map_or("", |(at, _)| &url[at..]);
            task.url = through.map(|it| it.origin() + path);
        }
        Ok(())
    }

    /// Forgets a task, unless it was claimed anew since `entry` was read.
    pub fn forget(&self, entry: &Entry) {
        let post = self.post(&entry.host, &entry.address);
        let Ok(_lock) = post.lock() else { return };
        if post.entry().is_none_or(|now| now.claimed_at == entry.claimed_at) {
            let _ = fs::remove_dir_all(entry.marks(self.call.supervisor.store()).path());
            let _ = fs::remove_dir_all(&post.0);
            let _ = fs::remove_dir(&self.dir);
        }
    }
}

/// Whether the project remembers any task on another host.
pub fn has_roster(store: &Store, project: &Path) -> bool {
    rosters(store).join(folder_of(project)).exists()
}

fn rosters(store: &Store) -> PathBuf {
    store.root().join("remote")
}

fn folder_of(project: &Path) -> String {
    files::id("", project.as_os_str().as_encoded_bytes())
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.task.state.is_active()
    }

    /// Its project, as notices name it.
    pub fn place(&self) -> PathBuf {
        format!("{}:{}", self.host, self.address.project.display()).into()
    }

    /// A slot with no record, which holds what has become of the news of its ends.
    pub fn marks(&self, store: &Store) -> TaskDir {
        store.project(&self.place()).task_dir(&self.address.name)
    }

    /// Notes that an answer holds the output of its last run, if that has ended.
    pub fn observe(&self, call: &Call) {
        call.observe_elsewhere(&self.marks(call.supervisor.store()), &self.task, self.starter());
    }

    /// Notes that an answer shows `task`, so that no notice need tell of its end.
    pub fn report_end(&self, call: &Call, task: &Task) {
        call.report_end_elsewhere(&self.marks(call.supervisor.store()), task, self.starter());
    }

    /// The conversation that started it.
    pub fn starter(&self) -> Option<&str> {
        self.origin.as_ref()?.conversation.as_deref()
    }

    /// Answers can overtake each other. Times in one format and from one clock compare as text.
    pub fn is_newer_than(&self, task: &Task) -> bool {
        let age = |it: &Task| (it.started_at.clone(), it.run, !it.state.is_active());
        task.run <= self.task.run && age(task) < age(&self.task)
    }
}

impl Post {
    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn entry(&self) -> Option<Entry> {
        self.read(ENTRY)
    }

    /// Needs the turn.
    pub fn set_entry(&self, entry: &Entry) -> Result<()> {
        self.write(ENTRY, entry)
    }

    /// Blocks, since nobody holds it for longer than it takes to write a file and start a process.
    pub fn lock(&self) -> Result<Lock> {
        Lock::take_blocking(&self.0.join("turn"))
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(&files::read(&self.0.join(name)).ok()??).ok()
    }

    /// Does not bring back a folder that was removed.
    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.0.join(name);
        files::replace(&path, encode(value).to_string().as_bytes())
            .map_err(|cause| Error::state("write", &path, &cause))
    }
}
