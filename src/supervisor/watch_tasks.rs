//! The stream of changes to the list of tasks.
//!
//! Keepers tell nobody of a new task, and a killed one tells nobody anything, so the files are looked
//! at again and again. Hosts are asked on the side, so that a slow one delays no local news.

use std::{cmp::Reverse, collections::BTreeMap, path::PathBuf, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::off_thread::off_thread;
use crate::{
    api::{List, Overview, ProjectTasks, Task},
    context::Call,
    error::Result,
    local,
    os::files::FileVersion,
    remote,
    remote::HostListing,
    task::{Name, Spec},
};

const INTERVAL: Duration = Duration::from_millis(300);
/// How often the tasks are read although their [`Versions`] are the same.
const QUIET_INTERVAL: Duration = Duration::from_secs(10);
/// The pause after reading all tasks is at least this many times as long as the reading took.
const PAUSE_PER_READ: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Projects {
    Own,
    /// All that the caller may see, with their stopped tasks.
    All,
}

pub struct TaskChanges {
    call: Call,
    projects: Projects,
    /// Absent until the hosts have answered for the first time.
    hosts: Option<Vec<HostListing>>,
    asking: JoinSet<Vec<HostListing>>,
    last: Option<Result<Overview>>,
    next_look: Instant,
    /// When `last` was read, and the versions just before that.
    last_read: (Instant, Versions),
}

/// What shows that the tasks have changed, at far less cost than reading them.
#[derive(Default, PartialEq)]
struct Versions {
    /// Of the records and the task files.
    files: Vec<Option<FileVersion>>,
    /// A killed keeper changes no file.
    keepers: usize,
    unsaved: local::UnsavedRecords,
}

impl TaskChanges {
    pub(super) fn new(call: Call, projects: Projects) -> Self {
        Self {
            call,
            projects,
            hosts: None,
            asking: JoinSet::new(),
            last: None,
            next_look: Instant::now(),
            last_read: (Instant::now(), Versions::default()),
        }
    }

    /// The tasks, as soon as they differ from what was last given. Their `uptime_secs` is 0, since
    /// it would differ each time. Safe to cancel.
    pub async fn next(&mut self) -> Result<Overview> {
        loop {
            sleep_until(self.next_look).await;
            let (began, versions) = (Instant::now(), self.versions().await);
            let has_hosts_answered = self.take_answer_of_hosts();
            self.ask_hosts();
            if self.last.is_some()
                && !has_hosts_answered
                && self.last_read.1 == versions
                && self.last_read.0.elapsed() < QUIET_INTERVAL
            {
                self.next_look = Instant::now() + INTERVAL;
                continue;
            }
            self.last_read = (began, versions);
            let overview = self.look();
            self.next_look = Instant::now() + INTERVAL.max(began.elapsed() * PAUSE_PER_READ);
            if self.last.as_ref() != Some(&overview) {
                return self.last.insert(overview).clone();
            }
        }
    }

    /// Makes [`TaskChanges::next`] give the tasks again, even if they have not changed.
    pub fn repeat(&mut self) {
        self.last = None;
    }

    /// Waits for the hosts to answer or fail, so that the next overview has their tasks.
    pub async fn await_hosts(&mut self) {
        self.ask_hosts();
        self.hosts = self.asking.join_next().await.and_then(Result::ok);
    }

    fn ask_hosts(&mut self) {
        let all = self.projects == Projects::All;
        if self.asking.is_empty() {
            self.asking.spawn(off_thread(remote::list_hosts(self.call.renewed(), all, None)));
        }
    }

    /// Tells whether that may have changed anything.
    fn take_answer_of_hosts(&mut self) -> bool {
        let Some(Ok(listings)) = self.asking.try_join_next() else { return false };
        let is_empty = listings.is_empty();
        self.hosts.replace(listings).is_none_or(|earlier| !(is_empty && earlier.is_empty()))
    }

    async fn versions(&self) -> Versions {
        let unsaved = local::UnsavedRecords::ask(&self.call).await;
        let states = match self.projects {
            Projects::Own => vec![self.call.state()],
            Projects::All => self.call.store().projects().unwrap_or_default(),
        };
        let dirs = states.iter().flat_map(|it| it.task_dirs().unwrap_or_default());
        let projects = self.last.iter().flatten().flat_map(|it| &it.projects);
        let task_files =
            projects.map(|it| FileVersion::at(&self.call.workspace.task_file(&it.path)));
        let active = self.call.store().active_task_dirs().unwrap_or_default();
        Versions {
            files: dirs.map(|dir| dir.record_version()).chain(task_files).collect(),
            keepers: active.iter().filter(|dir| dir.has_keeper().unwrap_or(false)).count(),
            unsaved,
        }
    }

    /// The tasks now, with those on hosts as these last answered.
    pub(super) fn look(&mut self) -> Result<Overview> {
        self.take_answer_of_hosts();
        let call = self.call.renewed();
        let listing = local::list_with_stopped(
            &call,
            &List { all: self.projects == Projects::All, ..List::default() },
            &self.last_read.1.unsaved,
        )?;
        let mut by_project = BTreeMap::from([(call.project.clone(), Vec::new())]);
        for task in listing.tasks.into_iter().filter(|task| task.host.is_none()) {
            let project = task.project.as_ref().map_or(call.own_project.clone(), PathBuf::from);
            by_project.entry(project).or_default().push(task);
        }
        let hosts = self.hosts.iter().flatten();
        for HostListing { project, tasks, .. } in hosts.clone() {
            by_project.entry(project.clone()).or_default().extend(tasks.iter().flatten().cloned());
        }
        let hints =
            listing.hint.into_iter().chain(hosts.filter_map(|it| Some(call.word(it.hint()?))));
        let arrange =
            |(path, tasks): (PathBuf, _)| Ok(self.arrange(&call.in_project(&path)?, tasks));
        Ok(Overview {
            projects: by_project.into_iter().map(arrange).collect::<Result<_>>()?,
            hint: hints.reduce(|first, second| format!("{first} {second}")),
        })
    }

    fn arrange(&self, call: &Call, mut tasks: Vec<Task>) -> ProjectTasks {
        tasks.iter_mut().for_each(|task| task.uptime_secs = 0);
        // Of several tasks with one name, the one that a call means comes first.
        tasks.sort_by_cached_key(|it| {
            let is_live = it.state.is_active();
            (
                it.name.clone(),
                Reverse((is_live, is_live && it.host.is_none(), it.started_at.clone())),
            )
        });
        tasks.dedup_by(|later, first| later.name == first.name);
        let mut declared = Vec::new();
        for (name, spec) in call.declarations().tasks() {
            match tasks.iter().position(|task| task.name == name.as_str()) {
                Some(index) => declared.push(tasks.remove(index)),
                // `declared` would say that it does not run.
                None if self.is_state_unknown(call, name, spec) => {}
                None => declared.push(Task::declared(call, &call.project, name, spec)),
            }
        }
        tasks.sort_by_cached_key(|it| {
            (!it.state.is_active()).then(|| Reverse(it.started_at.clone()))
        });
        let config_error = call.declarations().error.as_ref().map(|error| error.message.clone());
        ProjectTasks { path: call.project.clone(), config_error, declared, inline: tasks }
    }

    fn is_state_unknown(&self, call: &Call, name: &Name, spec: &Spec) -> bool {
        let mut silent = self
            .hosts
            .iter()
            .flatten()
            .filter(|it| it.project == call.project && it.tasks.is_err());
        let is_unasked = self.hosts.is_none() || call.caller.confined_to.is_some();
        (spec.host.is_some() && is_unasked)
            || silent.any(|it| it.names.iter().any(|asked| asked == name.as_str()))
    }
}
