//! A project's task file as it is now, or as it last was when it was valid.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    api::relay::EnvFile,
    config::{self, TaskFile},
    error::{Error, Result},
    store::Project,
    task::{Name, Spec, Timestamp},
    watch::changed_at,
};

#[derive(Clone)]
pub struct Declarations {
    pub path: PathBuf,
    /// Why the file as it is now is of no use.
    pub error: Option<Error>,
    /// The definitions come from the file as it is now, and not from an earlier valid version. Only
    /// then does a missing entry mean that it was removed.
    pub is_current: bool,
    /// When the file was last saved. It is read before the content, so it is never too late.
    pub saved_at: Option<Timestamp>,
    good: Option<Arc<Parsed>>,
    /// Present if all of this was read on another machine.
    sent_env_files: Option<Arc<HashMap<PathBuf, Result<EnvFile>>>>,
}

struct Parsed {
    text: String,
    file: TaskFile,
}

/// The last valid text of each task file, which spares parsing it on every call.
#[derive(Default)]
pub struct TaskFileCache(Mutex<HashMap<PathBuf, Arc<Parsed>>>);

impl TaskFileCache {
    /// Reads the task file of `project`, which is at `path`.
    pub fn read(&self, path: PathBuf, project: &Project) -> Declarations {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = cache.get(&path).cloned();
        let parse = |text: String| match &cached {
            Some(cached) if cached.text == text => Ok(cached.clone()),
            _ => TaskFile::parse(&text, &path).map(|file| Arc::new(Parsed { text, file })),
        };
        let saved_at = changed_at(&path);
        // An editor empties a file before it fills it, and a checkout removes it first.
        let text = TaskFile::read_text(&path).map(|text| text.filter(|it| !it.trim().is_empty()));
        let (good, error, is_current) = match text.and_then(|text| text.map(parse).transpose()) {
            Ok(Some(parsed)) => (Some(parsed), None, true),
            Ok(None) => (cached.clone(), None, false),
            Err(error) => {
                let stored = || parse(project.last_good(&path)?).ok();
                (cached.clone().or_else(stored), Some(error), false)
            }
        };
        cache.extend(good.clone().map(|good| (path.clone(), good)));
        Declarations { path, error, is_current, saved_at, good, sent_env_files: None }
    }
}

impl Declarations {
    /// Entries of another machine's task file, with their env files as they were read there.
    pub fn sent(
        path: PathBuf,
        file: TaskFile,
        env_files: HashMap<PathBuf, Result<EnvFile>>,
    ) -> Self {
        let good = Some(Arc::new(Parsed { text: String::new(), file }));
        Self {
            path,
            error: None,
            is_current: true,
            saved_at: Some(Timestamp::now()),
            good,
            sent_env_files: Some(Arc::new(env_files)),
        }
    }

    pub fn env_file(&self, path: &Path) -> Result<EnvFile> {
        let sent = self.sent_env_files.as_ref().and_then(|files| files.get(path));
        sent.cloned().unwrap_or_else(|| config::read_env_file(path))
    }

    pub fn get(&self, name: &Name) -> Option<&Spec> {
        self.good.as_ref()?.file.tasks.get(name)
    }

    /// In file order.
    pub fn tasks(&self) -> impl Iterator<Item = (&Name, &Spec)> {
        self.good.iter().flat_map(|good| &good.file.tasks)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.tasks().map(|(name, _)| name)
    }

    /// The host that the entry of `name` gives, if any.
    pub fn host_of(&self, name: &Name) -> Option<&str> {
        self.get(name)?.host.as_deref()
    }

    /// A key that sorts a task after all that it depends on.
    pub fn depth(&self, name: &Name) -> Option<usize> {
        self.get(name).map(|spec| self.upstream(spec).len())
    }

    pub fn is_empty(&self) -> bool {
        self.tasks().next().is_none()
    }

    /// Whether this is a valid file of this machine, and another than `earlier`.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let [now, then] = [self, earlier].map(|it| it.good.as_ref().map(|good| &good.text));
        self.is_current && earlier.sent_env_files.is_none() && now != then
    }

    /// Stores the valid text, for a later process that finds the file broken.
    pub fn remember(&self, project: &Project) -> Result<()> {
        let good = self.good.as_ref().filter(|_| self.is_current && self.sent_env_files.is_none());
        good.map_or(Ok(()), |good| project.set_last_good(&self.path, &good.text))
    }

    /// All that `spec` depends on, directly or not.
    pub fn upstream(&self, spec: &Spec) -> Vec<Name> {
        let mut names: indexmap::IndexSet<&Name> = spec.depends_on.iter().collect();
        let mut next = 0;
        while let Some(&name) = names.get_index(next) {
            names.extend(self.get(name).into_iter().flat_map(|spec| &spec.depends_on));
            next += 1;
        }
        names.into_iter().cloned().collect()
    }
}
