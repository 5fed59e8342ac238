//! The state folder: all that front ends and keepers know of each other.
//!
//! ```text
//! format                    the version of everything below
//! log-root                  where the logs are
//! live/SLOT, ports/N        what is running and which ports are given out (admission.rs)
//! projects/ID/              events, marks, and the last good task file (project.rs)
//! projects/ID/tasks/ID/     one task's status, locks and socket (task_dir.rs)
//! ```
//!
//! Reading creates nothing, so it works where the folder cannot be written.

mod admission;
pub mod files;
mod journal;
mod lock;
mod project;
mod prune;
mod record;
mod task_dir;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

pub use admission::{Admission, PortRefusal};
pub use journal::{AfterEnd, Event, EventKind, Position};
pub use lock::Lock;
pub use project::Project;
pub use prune::Retention;
pub use record::{Definition, EndedRun, Origin, Record, Wake};
use serde::{Deserialize, Serialize};
pub use task_dir::{Mark, TaskDir, TaskLock};

use crate::{
    error::{Error, Result},
    os,
};

const FORMAT: u32 = 1;

/// A user's state folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// Refuses a folder that a later version has written.
    pub fn open(root: PathBuf) -> Result<Self> {
        let path = root.join("format");
        match files::read(&path)?.map(|text| text.trim().parse::<u32>()) {
            None | Some(Ok(FORMAT)) => Ok(Self { root }),
            Some(Ok(format)) => Err(Error::internal(format!(
                "{} has format {format}, and this taskward knows {FORMAT}; upgrade taskward",
                root.display()
            ))),
            Some(Err(_)) => Err(Error::internal(format!(
                "{} is corrupt; remove that file and try again",
                path.display()
            ))),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The state of the project whose canonical path is `root`.
    pub fn project(&self, root: &Path) -> Project {
        let label = root.file_name().unwrap_or_default().to_string_lossy();
        Project::new(self.clone(), files::id(&label, root.as_os_str().as_encoded_bytes()))
    }

    pub fn projects(&self) -> Result<Vec<Project>> {
        let ids = files::names(&self.root.join("projects"))?;
        Ok(ids.into_iter().map(|id| Project::new(self.clone(), id)).collect())
    }

    /// The slot that [`TaskDir::id`] named, unless `id` is no such name.
    pub fn task_dir(&self, id: &str) -> Option<TaskDir> {
        let (project, task) = id.split_once('.')?;
        (files::is_id(project) && files::is_id(task))
            .then(|| TaskDir::new(Project::new(self.clone(), project.into()), task.into()))
    }

    /// A private folder for logs, inside `base` or else the system's temporary folder.
    ///
    /// Its name is random and recorded here: nobody can prepare it for us, and a client with
    /// another `TMPDIR` finds it.
    pub fn log_root(&self, base: Option<&Path>) -> Result<PathBuf> {
        if let Some(root) = self.recorded_log_root(base) {
            return Ok(root);
        }
        let parent = base.map_or_else(env::temp_dir, Path::to_owned);
        let made = fs::create_dir_all(&parent)
            .and_then(|()| os::files::private_temp_dir(&parent, "taskward-"));
        let root = made.map_err(|cause| {
            let error =
                Error::io(format_args!("make a log folder in {}", parent.display()), &cause);
            Error::internal(format!("{error}; TASKWARD_LOG_DIR can name another place"))
        })?;
        files::write(&self.log_root_record(base), root.path().as_os_str().as_encoded_bytes())?;
        Ok(root.keep())
    }

    /// The folder that [`Store::log_root`] last made for `base`, if it is still ours.
    pub fn recorded_log_root(&self, base: Option<&Path>) -> Option<PathBuf> {
        let root = PathBuf::from(files::read(&self.log_root_record(base)).ok()??);
        os::files::is_private_dir(&root).then_some(root)
    }

    fn log_root_record(&self, base: Option<&Path>) -> PathBuf {
        self.root.join(match base {
            Some(base) => files::id("log-root", base.as_os_str().as_encoded_bytes()),
            None => "log-root".into(),
        })
    }

    /// Makes the folder on its first use.
    fn create(&self) -> Result<()> {
        let format = self.root.join("format");
        if format.exists() { Ok(()) } else { files::write(&format, format!("{FORMAT}\n")) }
    }
}
