//! The lock that decides who may start a task.

use std::{fs, io};

use super::{
    EventKind, Lock, Project, Record, TaskDir,
    task_dir::{ALIVE, LOCK, PANIC, STATUS},
};
use crate::{error::Result, task::State};

/// The sole right to start a task, and to change its files while it has no keeper.
#[derive(Debug)]
pub struct TaskLock {
    dir: TaskDir,
    lock: Lock,
}

impl TaskLock {
    pub fn task_dir(&self) -> &TaskDir {
        &self.dir
    }

    /// A handle that a new keeper holds until it has written its record. Even if its launcher is
    /// killed, nobody can then purge the task or take its port.
    pub fn share(&self) -> io::Result<fs::File> {
        self.lock.share()
    }

    /// Reads the record, first writing down and announcing a loss that nobody has recorded.
    pub fn read_and_record_loss(&self) -> Result<Option<Record>> {
        let Some(record) = self.dir.read()? else { return Ok(None) };
        let is_unrecorded = |written: Record| written.state.is_active();
        if !record.state.is_active() && self.dir.read_as_written()?.is_some_and(is_unrecorded) {
            self.dir.write(&record)?;
            self.dir.remove_runtime_files();
            if record.state == State::Lost {
                self.dir.record_event(&record, EventKind::ended(&record));
            }
        }
        Ok(Some(record))
    }
}

impl Drop for TaskLock {
    /// Removes the files that a failed start or a killed keeper has left.
    fn drop(&mut self) {
        let dir = &self.dir;
        if dir.has_keeper() == Ok(false) {
            dir.remove_runtime_files();
            if !dir.path().join(STATUS).exists() {
                for name in [ALIVE, PANIC, LOCK] {
                    let _ = fs::remove_file(dir.path().join(name));
                }
                let _ = fs::remove_dir(dir.path());
            }
        }
    }
}

impl TaskDir {
    /// Waits for the right to start, clear or remove the task.
    pub async fn lock(&self) -> Result<TaskLock> {
        self.store().create()?;
        // A new keeper shares the lock until it has written its record.
        let lock = self.resuming_keeper(Lock::take(&self.path().join(LOCK))).await?;
        Ok(TaskLock { lock, dir: self.clone() })
    }

    /// `None` if someone else holds the lock.
    pub fn try_lock(&self) -> Result<Option<TaskLock>> {
        self.store().create()?;
        let lock = Lock::try_take(&self.path().join(LOCK))?;
        Ok(lock.map(|lock| TaskLock { lock, dir: self.clone() }))
    }
}

impl Project {
    /// Records and announces each task whose keeper was killed, since that keeper cannot. Gives
    /// the number of tasks that it checked.
    pub fn record_losses(&self) -> usize {
        let dirs = [self.active_task_dirs(), self.external_task_dirs()];
        let dirs: Vec<_> = dirs.into_iter().flat_map(Result::unwrap_or_default).collect();
        for dir in dirs.iter().filter(|dir| dir.may_be_lost()) {
            if let Ok(Some(lock)) = dir.try_lock() {
                let _ = lock.read_and_record_loss();
            }
        }
        dirs.len()
    }
}
