//! One project's folder.
//!
//! ```text
//! tasks/            a slot for each name that was started
//! away/SLOT         tasks that were started from here into other projects
//! events, marks/    what happened, and how far each reader has read (journal.rs)
//! good-ID           the last valid text of a task file
//! up                someone brought the project up
//! ```

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Store, TaskDir, files};
use crate::{error::Result, task::Name};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    store: Store,
    id: String,
}

impl Project {
    pub(super) fn new(store: Store, id: String) -> Self {
        Self { store, id }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether a task was ever started in or from the project.
    pub fn exists(&self) -> bool {
        self.dir().exists()
    }

    pub fn task_dir(&self, name: &Name) -> TaskDir {
        TaskDir::new(self.clone(), files::id(name.as_str(), name.as_str().as_bytes()))
    }

    pub fn task_dirs(&self) -> Result<Vec<TaskDir>> {
        let ids = files::names(&self.tasks_dir())?;
        Ok(ids.into_iter().map(|id| TaskDir::new(self.clone(), id)).collect())
    }

    /// The slots that have a keeper or have lost one, without a look at the ended ones.
    pub fn active_task_dirs(&self) -> Result<Vec<TaskDir>> {
        let mut dirs = self.store.active_task_dirs()?;
        dirs.retain(|dir| dir.project() == self);
        Ok(dirs)
    }

    /// A killed keeper tells nobody, so someone has to notice. Gives the number of live tasks in
    /// all projects, on which the cost depends.
    pub fn record_losses(&self) -> usize {
        let all = self.store.active_task_dirs().unwrap_or_default();
        let dirs = all.iter().filter(|dir| dir.project() == self).cloned();
        for dir in dirs.chain(self.external_task_dirs().unwrap_or_default()) {
            if dir.may_be_lost()
                && let Ok(Some(lock)) = dir.try_lock()
            {
                let _ = lock.settle();
            }
        }
        all.len()
    }

    pub fn external_task_dirs(&self) -> Result<Vec<TaskDir>> {
        let ids = files::names(&self.dir().join("away"))?;
        Ok(ids.iter().filter_map(|id| self.store.task_dir(id)).collect())
    }

    pub fn add_external(&self, dir: &TaskDir) -> Result<()> {
        files::touch(&self.external_entry(dir))
    }

    pub(super) fn remove_external(&self, dir: &TaskDir) {
        let _ = fs::remove_file(self.external_entry(dir));
    }

    /// The text that the task file at `path` had when it was last valid.
    pub fn last_good(&self, path: &Path) -> Option<String> {
        files::read(&self.last_good_copy(path)).ok()?
    }

    pub fn set_last_good(&self, path: &Path, text: &str) -> Result<()> {
        if self.last_good(path).as_deref() == Some(text) {
            return Ok(());
        }
        self.store.create()?;
        files::write(&self.last_good_copy(path), text)
    }

    pub fn is_up(&self) -> bool {
        self.dir().join("up").exists()
    }

    pub fn mark_up(&self) -> Result<()> {
        self.store.create()?;
        files::touch(&self.dir().join("up"))
    }

    pub fn mark_down(&self) {
        let _ = fs::remove_file(self.dir().join("up"));
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.store.root.join("projects").join(&self.id)
    }

    pub(super) fn tasks_dir(&self) -> PathBuf {
        self.dir().join("tasks")
    }

    fn external_entry(&self, dir: &TaskDir) -> PathBuf {
        self.dir().join("away").join(dir.id())
    }

    fn last_good_copy(&self, path: &Path) -> PathBuf {
        self.dir().join(files::id("good", path.as_os_str().as_encoded_bytes()))
    }
}
