//! One project's folder.
//!
//! ```text
//! tasks/            a folder for each name that was started
//! away/TASK         tasks that were started from here into other projects
//! events, marks/    what happened, and how far each reader has read (journal.rs)
//! ports/TASK        a task's automatic port (admission.rs)
//! good-ID           the last valid text of a task file
//! guard/            edits, and the faults that followed them (the module `guard`)
//! up                someone brought the project up
//! ```

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Store, files};
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    store: Store,
    id: String,
}

/// The path by which events and marks name the project at `root` on another host.
pub fn project_on_host(host: &str, root: &Path) -> PathBuf {
    format!("{host}:{}", root.display()).into()
}

impl Store {
    /// The state of the project whose canonical path is `root`.
    pub fn project(&self, root: &Path) -> Project {
        let label = root.file_name().unwrap_or_default().to_string_lossy();
        Project::new(self.clone(), files::id(&label, root.as_os_str().as_encoded_bytes()))
    }

    /// The folder that holds a [`Store::remote_tasks_dir`] for each project.
    pub fn remote_dir(&self) -> PathBuf {
        self.root().join("remote")
    }

    /// Where the project at `root` remembers its tasks on other hosts.
    pub fn remote_tasks_dir(&self, root: &Path) -> PathBuf {
        self.remote_dir().join(files::id("", root.as_os_str().as_encoded_bytes()))
    }

    pub fn projects(&self) -> Result<Vec<Project>> {
        let ids = files::names(&self.root().join("projects"))?;
        Ok(ids.into_iter().map(|id| Project::new(self.clone(), id)).collect())
    }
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

    pub fn guard_dir(&self) -> PathBuf {
        self.dir().join("guard")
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
        self.store.root().join("projects").join(&self.id)
    }

    pub(super) fn tasks_dir(&self) -> PathBuf {
        self.dir().join("tasks")
    }

    fn last_good_copy(&self, path: &Path) -> PathBuf {
        self.dir().join(files::id("good", path.as_os_str().as_encoded_bytes()))
    }
}
