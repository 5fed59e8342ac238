//! Where one supervisor works: its state, its settings and its own directory.

use std::{
    collections::BTreeSet,
    env,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use path_clean::PathClean;
use tokio::sync::watch;

use super::{
    declarations::{Declarations, TaskFileCache},
    policy::Restrictions,
};
use crate::{
    config::{Settings, TASK_FILE},
    error::{Error, Result, excerpt},
    store::{RecordCache, Store},
    task::client_variables,
};

/// Where a [`Supervisor`](crate::Supervisor) works, and what it may do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The folder for state and settings. Default: `TASKWARD_HOME`, else the user's own folders.
    pub home: Option<PathBuf>,
    /// The project, in place of the one that the current directory is in.
    pub project: Option<PathBuf>,
    /// The task file, in place of the project's `tasks.toml`.
    pub config: Option<PathBuf>,
    /// These hold on top of the policy in the user's `config.toml`.
    pub restrictions: Restrictions,
}

/// Where the user's own files are.
#[derive(Clone)]
pub struct Folders {
    pub state: PathBuf,
    pub settings_file: PathBuf,
    /// The folder for logs, in place of the system's temporary one.
    pub log_base: Option<PathBuf>,
}

pub struct Workspace {
    pub store: Store,
    pub folders: Folders,
    /// The directory that it was opened in.
    pub directory: PathBuf,
    /// Set when the project was named rather than found.
    pub(super) project: Option<PathBuf>,
    config: Option<PathBuf>,
    pub(super) restrictions: Restrictions,
    pub(super) task_files: TaskFileCache,
    /// What the last list read.
    pub records: Mutex<RecordCache>,
    /// The projects in which a task was ensured, whose task files a reload therefore follows.
    pub ensured_projects: watch::Sender<BTreeSet<PathBuf>>,
}

impl Folders {
    /// `XDG_*` variables are ignored, since some clients strip them.
    pub fn find(home: Option<PathBuf>) -> Result<Self> {
        let (state, settings) = match home.or_else(|| path_variable("TASKWARD_HOME")) {
            Some(home) => absolute(home).map(|home| (home.clone(), home))?,
            None => {
                let missing =
                    || Error::internal("there is no home folder; set HOME or TASKWARD_HOME");
                let home = absolute(env::home_dir().ok_or_else(missing)?)?;
                (home.join(".local/state/taskward"), home.join(".config/taskward"))
            }
        };
        let log_base = path_variable("TASKWARD_LOG_DIR").map(absolute).transpose()?;
        Ok(Self { state, settings_file: settings.join("config.toml"), log_base })
    }

    /// The one folder of state and settings, unless they are in the user's own two.
    pub fn named_home(&self) -> Option<&Path> {
        self.settings_file.parent().filter(|folder| *folder == self.state)
    }
}

impl Workspace {
    /// Works from the directory `current`. Starts nothing and writes nothing.
    pub fn open(options: Options, current: &Path) -> Result<Arc<Self>> {
        let Options { home, project, config, restrictions } = options;
        restrictions.check()?;
        let folders = Folders::find(home)?;
        let config = config.as_deref().map(config_path).transpose()?;
        let project = project.or_else(|| Some(config.as_ref()?.parent()?.to_owned()));
        let store = Store::open(folders.state.clone())?;
        let resolve = |path: PathBuf| {
            canonical_directory(&path).or_else(|error| deleted_project(&store, &path).ok_or(error))
        };
        let project = project.map(resolve).transpose()?;
        let project = project.map(|root| store.former_path(&root).unwrap_or(root));
        let directory = match (canonical_directory(current), &project) {
            (Ok(current), Some(project)) if current.starts_with(project) => current,
            (_, Some(project)) => project.clone(),
            (current, None) => current?,
        };
        let task_files = TaskFileCache::default();
        Ok(Arc::new(Self {
            store,
            folders,
            directory,
            project,
            config,
            restrictions,
            task_files,
            records: Mutex::default(),
            ensured_projects: watch::Sender::default(),
        }))
    }

    /// The same state and settings, with `project` named and `config` as its task file.
    pub fn for_project(&self, project: PathBuf, config: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            store: self.store.clone(),
            folders: self.folders.clone(),
            directory: project.clone(),
            project: Some(project),
            config,
            restrictions: self.restrictions.clone(),
            task_files: TaskFileCache::default(),
            records: Mutex::default(),
            ensured_projects: watch::Sender::default(),
        })
    }

    /// Read each time, so that a tightened policy holds at once.
    pub fn settings(&self) -> Result<Settings> {
        Settings::load(&self.folders.settings_file)
    }

    /// The private folder that holds the logs. It is made on first use.
    pub fn log_root(&self) -> Result<PathBuf> {
        self.store.log_root(self.folders.log_base.as_deref())
    }

    /// Where the task file of `project` is, or would be.
    pub fn task_file(&self, project: &Path) -> PathBuf {
        let named = self.config.clone().filter(|_| self.project.as_deref() == Some(project));
        named.unwrap_or_else(|| project.join(TASK_FILE))
    }

    /// The directory of a call without `cwd`, as it is now: its project may have moved.
    pub fn own_directory(&self) -> PathBuf {
        match (&self.project, canonical_directory(&self.directory)) {
            (None, Ok(directory)) => self.as_recorded(directory),
            _ => self.directory.clone(),
        }
    }

    /// The canonical `directory` by the path that its project's tasks were started under.
    pub(super) fn as_recorded(&self, directory: PathBuf) -> PathBuf {
        let root = self.root_of(&directory, None);
        match (self.store.former_path(&root), directory.strip_prefix(&root)) {
            (Some(former), Ok(below)) => former.iter().chain(below).collect(),
            _ => directory,
        }
    }

    /// The project that the canonical `directory` is in.
    pub fn project_of(&self, directory: &Path) -> PathBuf {
        match &self.project {
            Some(named) if directory == self.directory => named.clone(),
            _ => self.root_of(directory, None),
        }
    }

    /// The nearest project root at or above `directory`. `bound` counts as a root even if it has no
    /// task file or `.git`.
    pub(super) fn root_of(&self, directory: &Path, bound: Option<&Path>) -> PathBuf {
        let is_root = |dir: &&Path| bound == Some(dir) || self.is_root(dir);
        directory.ancestors().find(is_root).unwrap_or(directory).to_owned()
    }

    /// Whether something marks `dir` as the root of a project.
    pub fn is_root(&self, dir: &Path) -> bool {
        self.project.as_deref() == Some(dir)
            || dir.join(TASK_FILE).is_file()
            || dir.join(".git").exists()
    }

    /// The project's task file as it is now.
    pub fn declarations(&self, project: &Path) -> Declarations {
        self.task_files.read(self.task_file(project), &self.store.project(project))
    }
}

pub fn canonical_directory(path: &Path) -> Result<PathBuf> {
    let fault = match path.canonicalize() {
        Ok(directory) if directory.is_dir() => return require_utf8(directory),
        Ok(_) => "is a file".into(),
        Err(cause) if cause.kind() == ErrorKind::NotFound => "does not exist".into(),
        Err(cause) => format!("cannot be used ({cause})"),
    };
    let shown = excerpt(&path.to_string_lossy(), 400);
    Err(Error::invalid(format!("the directory {shown:?} {fault}; name one that exists")))
}

/// The project that was at `path`. Its tasks can still be read and stopped.
pub fn deleted_project(store: &Store, path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?.clean();
    let is_known = store.project(&path).exists() || store.remote_tasks_dir(&path).exists();
    (is_known && !path.exists()).then_some(path)
}

/// Paths are stored and sent as JSON, which holds only UTF-8.
fn require_utf8(path: PathBuf) -> Result<PathBuf> {
    match path.to_str() {
        Some(_) => Ok(path),
        None => Err(Error::invalid(format!("the path {} is not UTF-8; rename it", path.display()))),
    }
}

/// The folder is resolved but not the file, which may be a link that is replaced later.
fn config_path(path: &Path) -> Result<PathBuf> {
    let path = absolute(path.to_owned())?;
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.is_file() => Ok(canonical_directory(folder)?.join(name)),
        _ => Err(Error::config(format!(
            "{} is not a file; give --config a task file",
            path.display()
        ))),
    }
}

fn path_variable(name: &str) -> Option<PathBuf> {
    client_variables::get(name).map(PathBuf::from)
}

fn absolute(path: PathBuf) -> Result<PathBuf> {
    let failure = |cause| Error::io(format_args!("resolve {}", path.display()), &cause);
    require_utf8(std::path::absolute(&path).map_err(failure)?)
}
