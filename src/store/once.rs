//! Which `once` jobs have completed. The notes are outside the projects' folders, which are pruned.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{Definition, Project, Store, TaskDir, files};
use crate::error::Result;

#[derive(PartialEq, Serialize, Deserialize)]
struct Completion {
    project: PathBuf,
    /// Tells the project's folder from a new checkout at the same path, where the system knows it.
    project_created: Option<SystemTime>,
    /// A hash of what decides the job's work.
    digest: u64,
}

impl Completion {
    fn of(project: &Path, Definition { spec, env_digest, .. }: &Definition) -> Self {
        let work = (spec.command.to_string(), &spec.cwd, &spec.env, env_digest);
        Self {
            project: project.to_owned(),
            project_created: fs::metadata(project).and_then(|it| it.created()).ok(),
            digest: files::hash(&serde_json::to_vec(&work).unwrap_or_default()),
        }
    }

    fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(&files::read(path).ok()??).ok()
    }
}

impl TaskDir {
    pub fn note_completion(&self, project: &Path, definition: &Definition) -> Result<()> {
        let text = serde_json::to_vec(&Completion::of(project, definition)).unwrap_or_default();
        files::write(&self.completion(), text)
    }

    pub fn has_completed(&self, project: &Path, definition: &Definition) -> bool {
        Completion::read(&self.completion()) == Some(Completion::of(project, definition))
    }

    pub fn forget_completion(&self) {
        files::remove(&self.completion());
    }

    fn completion(&self) -> PathBuf {
        self.store().once_dir().join(self.id())
    }
}

impl Project {
    pub fn forget_completions_except(&self, spared: &[TaskDir]) {
        let (dir, prefix) = (self.store().once_dir(), format!("{}.", self.id()));
        let spared: Vec<_> = spared.iter().map(TaskDir::id).collect();
        let names = files::names(&dir).unwrap_or_default();
        let own = names.iter().filter(|it| it.starts_with(&prefix) && !spared.contains(it));
        own.for_each(|it| files::remove(&dir.join(it)));
    }
}

impl Store {
    /// Removes the notes that are older than `age` and whose project is gone.
    pub(super) fn prune_completions(&self, age: Duration) {
        let dir = self.once_dir();
        for path in files::names(&dir).unwrap_or_default().into_iter().map(|name| dir.join(name)) {
            let is_gone = || Completion::read(&path).is_some_and(|it| !it.project.exists());
            if files::age(&path) > Some(age) && is_gone() {
                files::remove(&path);
            }
        }
    }

    fn once_dir(&self) -> PathBuf {
        self.root().join("once")
    }
}
