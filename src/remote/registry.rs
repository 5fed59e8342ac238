//! What a project remembers of its tasks on other hosts.
//!
//! ```text
//! remote/PROJECT/TASK/entry.json   where the task is, and how it was last seen
//!                     turn         locked by whoever changes the entry
//!                     alive        locked for as long as a forwarder lives
//!                     alive-PORT   the same, for the forwarder of a further port
//!                     position     how much of the host's news the forwarder has passed on
//!                     end.json     what a wait for its end answered
//! ```

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{forwarder, session::Mode};
use crate::{
    api::{
        Task, Waited,
        relay::{Address, encode},
    },
    context::{Call, RunEnd},
    error::{Error, Result},
    http::Url,
    store::{Lock, Origin, Store, TaskDir, files, project_on_host},
    task::{Name, Timestamp},
};

const ENTRY: &str = "entry.json";
pub const END: &str = "end.json";

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub host: String,
    pub address: Address,
    pub mode: Mode,
    /// As the host last showed it.
    #[serde(serialize_with = "store_task", deserialize_with = "restore_task")]
    pub task: Task,
    /// Who started or ensured it. A task that was only looked at has none, and is not the project's.
    pub origin: Option<Origin>,
    /// It came from the project's task file.
    pub is_declared: bool,
    /// When a call last started or ensured it, by this machine's clock.
    pub claimed_at: Timestamp,
    /// It was seen alive, and no forwarder has seen its end.
    #[serde(rename = "needs_escort")]
    pub needs_forwarder: bool,
    /// The port of this machine that leads to its URL.
    pub port: Option<u16>,
    /// For the host's port of each further URL, the port of this machine that leads there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_ports: BTreeMap<u16, u16>,
}

fn store_task<S: serde::Serializer>(task: &Task, output: S) -> Result<S::Ok, S::Error> {
    task.clone().for_any_version().serialize(output)
}

fn restore_task<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Task, D::Error> {
    let mut task = Task::deserialize(input)?;
    task.restore_state();
    Ok(task)
}

/// How a call relates to a task in its answer.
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
pub struct EntryDir(pub PathBuf);

impl<'a> RemoteTasks<'a> {
    pub fn of(call: &'a Call) -> Self {
        Self { call, dir: call.store().remote_tasks_dir(&call.project) }
    }

    /// A call for each project that has tasks of its own on other hosts.
    pub fn calls_in_all_projects(call: &Call) -> Vec<Call> {
        let project_of = |tasks: RemoteTasks| {
            let entries = tasks.own();
            let origins = entries.iter().filter_map(|entry| entry.origin.as_ref());
            let mut candidates = origins.flat_map(|origin| origin.directory.ancestors());
            call.in_project(candidates.find(|it| call.store().remote_tasks_dir(it) == tasks.dir)?)
                .ok()
        };
        RemoteTasks::of_all_projects(call).filter_map(project_of).collect()
    }

    /// The task whose [`Entry::marks`] are `marks`, and what a wait for its latest end answered.
    pub fn stored_end(call: &'a Call, marks: &TaskDir) -> Option<(Entry, Option<Waited>)> {
        let mut projects = [Self::of(call)].into_iter().chain(Self::of_all_projects(call));
        projects.find_map(|tasks| {
            let entry = tasks.all().into_iter().find(|it| it.marks(call.store()) == *marks)?;
            let end = tasks.entry_dir(&entry.host, &entry.address).read(END);
            Some((entry, end))
        })
    }

    fn of_all_projects(call: &'a Call) -> impl Iterator<Item = Self> {
        let root = call.store().remote_dir();
        files::names(&root)
            .unwrap_or_default()
            .into_iter()
            .map(move |id| Self { call, dir: root.join(id) })
    }

    /// When the project last started or ensured a task of this name on any host.
    pub fn last_claim(&self, name: &Name) -> Option<Timestamp> {
        self.own().iter().rfind(|entry| entry.address.name == *name).map(|entry| entry.claimed_at)
    }

    pub fn all(&self) -> Vec<Entry> {
        let ids = files::names(&self.dir).unwrap_or_default();
        ids.iter().filter_map(|id| EntryDir(self.dir.join(id)).entry()).collect()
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

    pub fn entry_dir(&self, host: &str, task: &Address) -> EntryDir {
        let key = format!("{host}\0{}\0{}", task.project.display(), task.name);
        EntryDir(self.dir.join(files::id(task.name.as_str(), key.as_bytes())))
    }

    /// Notes how `task` was seen, gives it a forwarder if it needs one, and makes its URLs work from here.
    pub fn record(
        &self,
        host: &str,
        mode: Mode,
        address: Address,
        task: &mut Task,
        claim: Claim,
    ) -> Result<()> {
        address.label(task, host);
        let entry_dir = self.entry_dir(host, &address);
        if task.run.is_none()
            || (claim == Claim::Saw
                && task.url.is_none()
                && task.urls.is_empty()
                && !entry_dir.0.exists())
        {
            return Ok(());
        }
        let seen = Task { uptime_secs: 0, url: None, urls: Vec::new(), ..task.clone() };
        let _lock = entry_dir.lock()?;
        let known = entry_dir.entry();
        let mut entry = known.clone().unwrap_or_else(|| Entry {
            host: host.into(),
            address,
            mode,
            task: seen.clone(),
            origin: None,
            is_declared: false,
            claimed_at: Timestamp::now(),
            needs_forwarder: false,
            port: None,
            other_ports: BTreeMap::new(),
        });
        let marks = entry.marks(self.call.store());
        let is_replaced = seen.run != entry.task.run && !self.call.caller.is_passive;
        let is_new_run = entry.origin.is_none() || !entry.is_live() || is_replaced;
        if !entry.is_newer_than(&seen) {
            if seen.run < entry.task.run {
                // It was purged there, and its runs count from 1 again.
                let _ = fs::remove_dir_all(marks.path());
            }
            entry.needs_forwarder |= seen.state.is_active();
            (entry.task, entry.mode) = (seen, mode);
        }
        if matches!(claim, Claim::Started | Claim::Declared) {
            // A run belongs to the conversation that started it, not to one that ensures it later.
            entry.origin = is_new_run.then(|| self.call.origin()).or(entry.origin);
            entry.claimed_at = Timestamp::now();
            entry.is_declared = claim == Claim::Declared;
            files::touch(&marks.path().join("remote"))?;
        }
        if known.as_ref() != Some(&entry) {
            entry_dir.write(ENTRY, &entry)?;
        }
        forwarder::start_if_needed(self.call, &entry_dir, &mut entry)?;
        let main = task.url.take();
        task.url = main.as_ref().zip(entry.port).and_then(|(url, port)| local_url(url, port));
        for url in std::mem::take(&mut task.urls) {
            let port = match url.parse::<Url>() {
                _ if main.as_ref() == Some(&url) => entry.port,
                Ok(url) => {
                    forwarder::forward_other_port(self.call, &entry_dir, &mut entry, url.port())?
                }
                Err(_) => None,
            };
            task.urls.extend(port.and_then(|port| local_url(&url, port)));
        }
        Ok(())
    }

    /// Forgets a task, unless it was claimed anew since `entry` was read.
    pub fn forget(&self, entry: &Entry) {
        let entry_dir = self.entry_dir(&entry.host, &entry.address);
        let Ok(_lock) = entry_dir.lock() else { return };
        if entry_dir.entry().is_none_or(|now| now.claimed_at == entry.claimed_at) {
            let _ = fs::remove_dir_all(entry.marks(self.call.store()).path());
            let _ = fs::remove_dir_all(&entry_dir.0);
            let _ = fs::remove_dir(&self.dir);
        }
    }
}

/// A host's `url`, as it is reached through `port` of this machine.
fn local_url(url: &str, port: u16) -> Option<String> {
    // As the host gave it: with a path, or without even a slash.
    let path = url.match_indices('/').nth(2).map_or("", |(at, _)| &url[at..]);
    Some(url.parse::<Url>().ok()?.via_local_port(port).origin() + path)
}

impl Entry {
    /// The entry in the folder `remote/PROJECT/TASK`.
    pub fn read(store: &Store, project: &str, task: &str) -> Option<Self> {
        let dir = EntryDir(store.remote_dir().join(project).join(task));
        (files::is_id(project) && files::is_id(task)).then(|| dir.entry())?
    }

    pub fn is_live(&self) -> bool {
        self.task.state.is_active()
    }

    /// Its project, as notices name it.
    pub fn place(&self) -> PathBuf {
        project_on_host(&self.host, &self.address.project)
    }

    /// A task folder with no record, which holds the marks of who has heard of its ends.
    pub fn marks(&self, store: &Store) -> TaskDir {
        store.project(&self.place()).task_dir(&self.address.name)
    }

    /// The end of the run that `task` shows, if that has ended.
    pub fn run_end(&self, store: &Store, task: &Task) -> Option<RunEnd> {
        let (run, starter) = (task.run.filter(|_| !task.alive)?, self.starter().map(Into::into));
        // The task has no log on this machine, and its events say 0.
        Some(RunEnd { dir: self.marks(store), log: 0, run, starter })
    }

    /// The conversation that started it.
    pub fn starter(&self) -> Option<&str> {
        self.origin.as_ref()?.conversation.as_deref()
    }

    /// Whether the stored task is more recent than `task`, since answers can arrive out of order.
    /// The times have one format and come from one clock, so they compare as text.
    pub fn is_newer_than(&self, task: &Task) -> bool {
        let age = |it: &Task| (it.started_at.clone(), it.run, !it.state.is_active());
        task.run <= self.task.run && age(task) < age(&self.task)
    }
}

impl EntryDir {
    pub fn entry(&self) -> Option<Entry> {
        self.read(ENTRY)
    }

    /// Needs the lock.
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
