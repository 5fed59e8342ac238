//! Forgets ended tasks, oldest first, when they are too old or their logs too large.

use std::{cmp::Reverse, fs, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Lock, Project, Record, Store, TaskDir,
    files::{self, age},
};
use crate::{
    error::Result,
    task::{Span, Timestamp},
};

/// A pass over more tasks than this is not repeated at once.
const CHEAP: u32 = 500;
/// The rest after such a pass: about 200 times its cost.
const REST_PER_TASK: Duration = Duration::from_millis(4);
/// Marks are tiny, and one that is removed early repeats news.
const MARK_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

/// How much is kept of ended tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub age: Span,
    pub total_bytes: u64,
}

impl Retention {
    pub fn has_expired(&self, record: &Record) -> bool {
        !record.state.is_active()
            && Timestamp::now().since(record.last_known()) > self.age.duration()
    }
}

impl Store {
    /// Applies `retention` to all projects, unless that is being done or was costly a moment ago.
    pub fn prune(&self, retention: Retention) -> Result<()> {
        // Nothing here makes a folder: a departing keeper must not bring back a removed state.
        let Some(_lock) = Lock::try_take_in(&self.root, "pruning") else { return Ok(()) };
        let rest_file = self.root.join("pruned");
        let rest = files::read(&rest_file)?.and_then(|text| text.parse::<Span>().ok());
        if rest.zip(age(&rest_file)).is_some_and(|(rest, age)| age < rest.duration()) {
            return Ok(());
        }
        let tasks = self.prune_now(retention)?;
        if tasks > CHEAP {
            let rest = Span::from(REST_PER_TASK * tasks);
            let _ = files::replace(&rest_file, rest.to_string().as_bytes());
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
        projects.iter().for_each(|project| tidy(project, retention));
        Ok(tasks)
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
            at: record.last_known(),
            bytes: record.log.bytes_on_disk(),
            has_expired: retention.has_expired(&record),
        })
    }

    fn purge(self) {
        let Ok(Some(lock)) = self.dir.try_lock() else { return };
        // Without the record, no stop or start could find the survivors.
        let is_done = |record: Record| record.run == self.run && record.survivors().is_empty();
        if self.dir.has_keeper() == Ok(false)
            && lock.settle().is_ok_and(|record| record.is_some_and(is_done))
        {
            let _ = lock.purge();
        }
    }
}

/// Removes the marks of readers long gone, and all of a project that has long had no task.
fn tidy(project: &Project, retention: Retention) {
    files::remove_older(&project.marks_dir(), MARK_LIFE);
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
