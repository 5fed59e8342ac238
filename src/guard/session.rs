//! The projects in which a conversation has made edits. Its later events may name none of them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    error::Result,
    store::{Lock, Store, files},
};

const MAX_PROJECTS: usize = 8;
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct EditedProjects {
    folder: PathBuf,
    name: String,
}

impl EditedProjects {
    pub fn of(store: &Store, session: &str) -> Self {
        Self { folder: store.root().join("guard"), name: files::id("", session.as_bytes()) }
    }

    /// The latest first.
    pub fn read(&self) -> Vec<PathBuf> {
        let text = files::read(&self.folder.join(&self.name)).ok().flatten();
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn add(&self, project: &Path) -> Result<()> {
        if self.read().iter().any(|it| it == project) {
            return Ok(());
        }
        files::remove_older(&self.folder, LIFETIME);
        let _lock = Lock::take_blocking(&self.folder.join(".lock"))?;
        let mut projects = self.read();
        projects.retain(|it| it != project);
        projects.insert(0, project.to_owned());
        projects.truncate(MAX_PROJECTS);
        files::write(
            &self.folder.join(&self.name),
            serde_json::to_vec(&projects).unwrap_or_default(),
        )
    }
}
