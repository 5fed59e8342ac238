//! A project's task file as it is now, or as it last was when it was valid.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use crate::{
    api::relay::EnvFile,
    config::{self, TaskFile},
    error::{Error, Result},
    os::files::is_pipe,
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
    /// The named pipes that were read. Each is read once for all the tasks that a call starts.
    pipes: Arc<tokio::sync::Mutex<HashMap<PathBuf, Result<EnvFile>>>>,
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
        Declarations {
            path,
            error,
            is_current,
            saved_at,
            good,
            sent_env_files: None,
            pipes: Arc::default(),
        }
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
            pipes: Arc::default(),
        }
    }

    /// The content of each env file of `spec`. A named pipe is not opened, and counts as empty.
    pub fn env_files(&self, spec: &Spec) -> Result<Vec<EnvFile>> {
        spec.env_file.iter().map(|path| self.env_file(spec, path)).collect()
    }

    /// One of [`Declarations::env_files`].
    pub fn env_file(&self, spec: &Spec, path: &PathBuf) -> Result<EnvFile> {
        let may_be_missing = spec.optional_env_files.contains(path);
        match self.sent_env_files.as_ref().and_then(|files| files.get(path)) {
            Some(sent) => sent.clone(),
            None if is_pipe(path) || (may_be_missing && !path.exists()) => Ok(Vec::new()),
            None => config::read_env_file(path),
        }
    }

    pub fn is_pipe(&self, path: &Path) -> bool {
        self.sent_env_files.as_ref().is_none_or(|sent| !sent.contains_key(path)) && is_pipe(path)
    }

    /// Fills in the named pipes among `env_files`, which are those of `spec`. Only for a start.
    pub async fn read_pipes(&self, spec: &Spec, env_files: &mut [EnvFile]) -> Result<()> {
        let mut pipes = self.pipes.lock().await;
        for (path, content) in spec.env_file.iter().zip(env_files) {
            if self.is_pipe(path) {
                if !pipes.contains_key(path) {
                    pipes.insert(path.clone(), config::read_env_pipe(path).await);
                }
                *content = pipes[path].clone()?;
            }
        }
        Ok(())
    }

    /// Refuses a start of a declared task that would find another's port or URL empty.
    pub fn check_task_variables(&self, name: &Name, env_files: &[EnvFile]) -> Result<()> {
        // Another machine has sent only a part of its file, and has checked against the whole.
        let Some(entry) = self.get(name).filter(|_| self.sent_env_files.is_none()) else {
            return Ok(());
        };
        let checked = self.file().check_task_variables(name, entry, env_files);
        checked.map_err(|it| Error::config(format!("{}: {}", self.path.display(), it.message)))
    }

    /// The last valid definitions, if there were any.
    pub fn file(&self) -> &TaskFile {
        static EMPTY: LazyLock<TaskFile> = LazyLock::new(TaskFile::default);
        self.good.as_ref().map_or(&EMPTY, |good| &good.file)
    }

    /// The tasks that `name` stands for if it is a group, each after those that it depends on.
    pub fn members(&self, name: &str) -> Option<Vec<Name>> {
        let mut members = self.file().groups.get(name)?.clone();
        members.sort_by_cached_key(|name| self.depth(name));
        Some(members)
    }

    /// `names`, with each group replaced by its members.
    pub fn without_groups(&self, names: &[String]) -> Vec<String> {
        let expand = |name: &String| match self.members(name) {
            Some(members) => members.iter().map(Name::to_string).collect(),
            None => vec![name.clone()],
        };
        indexmap::IndexSet::<String>::from_iter(names.iter().flat_map(expand)).into_iter().collect()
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
        self.file().upstream(spec)
    }
}
