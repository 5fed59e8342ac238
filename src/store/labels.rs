//! The DNS label of each task that has a named URL.
//!
//! Two worktrees may have the same folder name, so a label cannot be computed from the task alone.
//! It is given once, and kept for as long as the project's folder exists. All are in one file, so
//! that a list of any length reads them once.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Lock, ProxyDir, files};
use crate::{error::Result, task::Name};

const MAX_BYTES: usize = 63;
const HASH_DIGITS: usize = 4;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    /// Each project's labels, by task. A project with none is one that the proxy was told of.
    projects: BTreeMap<PathBuf, BTreeMap<Name, String>>,
}

impl ProxyDir {
    /// A damaged file counts as empty, and the labels are then given anew.
    pub fn labels(&self) -> Result<Labels> {
        let text = files::read(&self.0.join("labels.json"))?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    /// The task's label, which it gets now if it has none.
    pub fn assign_label(&self, project: &Path, name: &Name) -> Result<String> {
        self.change_labels(|labels| labels.assign(project, name))
    }

    /// Lets the proxy find a project in which no task was ever started.
    pub fn add_project(&self, project: &Path) -> Result<()> {
        self.change_labels(|labels| {
            labels.projects.entry(project.into()).or_default();
        })
    }

    fn change_labels<T>(&self, change: impl FnOnce(&mut Labels) -> T) -> Result<T> {
        let _lock = Lock::take_blocking(&self.0.join("labels.lock"))?;
        let before = self.labels()?;
        let mut labels = before.clone();
        labels.projects.retain(|project, _| project.try_exists().unwrap_or(true));
        let outcome = change(&mut labels);
        if labels != before {
            let text = serde_json::to_vec(&labels).unwrap_or_default();
            files::write(&self.0.join("labels.json"), text)?;
        }
        Ok(outcome)
    }
}

impl Labels {
    pub fn of(&self, project: &Path, name: &Name) -> Option<&str> {
        self.projects.get(project)?.get(name).map(String::as_str)
    }

    pub fn owner(&self, label: &str) -> Option<(&Path, &Name)> {
        self.iter().find(|it| it.2 == label).map(|(project, name, _)| (project, name))
    }

    /// Each project and task, with its label.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Name, &str)> {
        self.projects.iter().flat_map(|(project, tasks)| {
            tasks.iter().map(move |(name, label)| (project.as_path(), name, label.as_str()))
        })
    }

    pub fn projects(&self) -> impl Iterator<Item = &Path> {
        self.projects.keys().map(PathBuf::as_path)
    }

    /// The label that a task gets unless it is taken, too long or empty: `TASK-FOLDER`.
    pub fn preferred(project: &Path, name: &Name) -> String {
        let folder = project.file_name().unwrap_or_default().to_string_lossy();
        let text = format!("{name}-{folder}").to_ascii_lowercase();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        words.collect::<Vec<_>>().join("-")
    }

    fn assign(&mut self, project: &Path, name: &Name) -> String {
        if let Some(label) = self.of(project, name) {
            return label.into();
        }
        let preferred = Self::preferred(project, name);
        let stem = preferred[..preferred.len().min(MAX_BYTES - HASH_DIGITS - 1)].to_owned();
        let (mut label, mut hash) = (preferred, 0);
        while !(1..=MAX_BYTES).contains(&label.len()) || self.owner(&label).is_some() {
            hash = files::hash(format!("{}\0{name}\0{hash}", project.display()).as_bytes());
            let digits = &format!("{hash:016x}")[..HASH_DIGITS];
            label = format!("{}-{digits}", stem.trim_end_matches('-'));
            label = label.trim_start_matches('-').into();
        }
        self.projects.entry(project.into()).or_default().insert(name.clone(), label.clone());
        label
    }
}
