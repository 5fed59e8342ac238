//! Forgets ended tasks, oldest first, when they are too old or their logs too large.

use std::{cmp::Reverse, fs, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Lock, Project, Record, Store, TaskDir, TaskLock,
    files::{self, age},
    task_dir::{LOCK, STATUS},
};
use crate::{
    error::{Error, Result},
    task::{Span, State, Timestamp},
};

/// A pass over more tasks than this is not repeated at once.
const MANY_TASKS: u32 = 500;
/// The pause after such a pass: about 200 times its cost.
const PAUSE_PER_TASK: Duration = Duration::from_millis(4);
/// Marks are tiny, and removing one early makes its reader see events again.
const MARK_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// How much is kept of ended tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub age: Span,
    pub total_bytes: u64,
}

impl Retention {
    pub fn has_expired(&self, record: &Record) -> bool {
        !record.state.is_active()
            && record.state != State::Unknown
            && !record.is_resumable()
            && Timestamp::now().since(record.last_active_at()) > self.age.duration()
    }
}

impl Store {
    /// Applies `retention` to all projects, unless that is being done or was costly a moment ago.
    pub fn prune(&self, retention: Retention) -> Result<()> {
        // Taking the lock would create the folder again after someone has deleted it.
        if !self.root().exists() {
            return Ok(());
        }
        let Ok(Some(_lock)) = Lock::try_take(&self.root().join("pruning")) else { return Ok(()) };
        let pause_file = self.root().join("pruned");
        let pause = files::read(&pause_file)?.and_then(|text| text.parse::<Span>().ok());
        if pause.zip(age(&pause_file)).is_some_and(|(pause, age)| age < pause.duration()) {
            return Ok(());
        }
        let tasks = self.prune_now(retention)?;
        if tasks > MANY_TASKS {
            let pause = Span::from(PAUSE_PER_TASK * tasks);
            let _ = files::replace(&pause_file, pause.to_string().as_bytes());
        }
        Ok(())
    }

    /// Gives the number of tasks that it looked at.
    fn prune_now(&self, retention: Retention) -> Result<u32> {
        let projects = self.projects()?;
        let dirs: Vec<_> =
            projects.iter().flat_map(|it| it.task_dirs().unwrap_or_default()).collect();
        let tasks = dirs.len() as u32;
        let mut ended: Vec<_> =
            dirs.into_iter().filter_map(|dir| Ended::read(dir, retention)).collect();
        ended.sort_by_key(|task| Reverse(task.at));
        let mut kept_bytes = 0;
        for (rank, task) in ended.into_iter().enumerate() {
            kept_bytes += task.bytes;
            // However large the newest is, someone may be about to read it.
            if task.has_expired || (kept_bytes > retention.total_bytes && rank > 0) {
                task.purge();
            }
        }
        projects.iter().for_each(|project| remove_stale_files(project, retention));
        self.prune_completions(retention.age.duration());
        Ok(tasks)
    }
}

impl TaskLock {
    /// Forgets a task that has no keeper, and removes its logs.
    pub fn purge(self) -> Result<()> {
        let dir = self.task_dir();
        if let Some(record) = dir.read().unwrap_or_else(|_| dir.read_later_version()) {
            let logs = &record.log.dir;
            let failure = |cause| Error::io(format_args!("remove {}", logs.display()), &cause);
            record.log.remove().map_err(failure)?;
            record.port.into_iter().for_each(|port| dir.store().release_port(port, dir));
            dir.store().project(&record.origin.project).remove_external(dir);
        }
        dir.remove_runtime_files();
        // The lock file is removed last, when the lock is dropped.
        for entry in fs::read_dir(dir.path()).into_iter().flatten().flatten() {
            if entry.file_name() != LOCK && entry.file_name() != STATUS {
                let _ = fs::remove_file(entry.path());
            }
        }
        let status = dir.path().join(STATUS);
        match fs::remove_file(&status) {
            Err(cause) if status.exists() => Err(Error::state("remove", &status, &cause)),
            _ => Ok(()),
        }
    }
}

struct Ended {
    dir: TaskDir,
    run: u32,
    at: Timestamp,
    bytes: u64,
    has_expired: bool,
}

impl Ended {
    fn read(dir: TaskDir, retention: Retention) -> Option<Self> {
        if dir.live_entry().exists() && !dir.may_be_lost() {
            return None;
        }
        let record = dir.read().ok()?.filter(|record| !record.state.is_active())?;
        Some(Self {
            dir,
            run: record.run,
            at: record.last_active_at(),
            bytes: record.log.bytes_on_disk(),
            has_expired: retention.has_expired(&record),
        })
    }

    fn purge(self) {
        let Ok(Some(lock)) = self.dir.try_lock() else { return };
        // Without the record, no stop or start could find the survivors.
        let is_done = |record: Record| record.run == self.run && record.survivors().is_empty();
        if self.dir.has_keeper() == Ok(false)
            && lock.read_and_record_loss().is_ok_and(|record| record.is_some_and(is_done))
        {
            let _ = lock.purge();
        }
    }
}

/// Removes old marks, and the whole folder of a project that has long had no task.
fn remove_stale_files(project: &Project, retention: Retention) {
    files::remove_older(&project.marks_dir(), MARK_LIFETIME);
    let is_old = |path: &Path| age(path).is_none_or(|age| age > retention.age.duration());
    if is_old(&project.dir())
        && is_old(&project.tasks_dir())
        && project.external_task_dirs().is_ok_and(|dirs| dirs.is_empty())
        // This fails, as it must, if a task has a folder there.
        && fs::remove_dir(project.tasks_dir()).is_ok()
    {
        let dir = project.dir();
        for name in files::names(&dir).unwrap_or_default().iter().filter(|name| *name != "tasks") {
            files::remove(&dir.join(name));
        }
        let _ = fs::remove_dir(dir);
    }
}
