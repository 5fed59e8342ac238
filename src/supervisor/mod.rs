//! The operations, each once, for every front end.
//!
//! An operation is a request type with an answer type, in a file of its own. The other files are
//! what several of them share. Nothing here holds task state: that is on disk, and in keepers.

mod admit;
mod advice;
mod arguments;
mod call;
mod caller;
pub mod check;
mod converge;
mod declarations;
mod definition;
mod ensure;
mod inbox;
mod input;
mod job_name;
mod list;
mod login_path;
mod logs;
mod lookup;
mod output;
mod policy;
mod prompt;
mod reload;
mod run;
mod status;
mod stop;
mod stopper;
mod ticket;
mod up;
mod view;
mod wait;
mod waiter;

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use arguments::{DEFAULT_WAIT_SECS, Place, SHORT_WAIT_SECS, cursor, deadline, filled};
pub use call::Call;
pub use caller::{Caller, RemoteCaller, WakeRoute};
pub use declarations::{Declarations, EnvFile};
pub use ensure::{Ensure, EnsureStatus, Ensured};
pub use inbox::Inbox;
pub use input::{Input, Response};
pub use job_name::generate_name;
pub use list::{List, Listing};
pub use logs::{LogPage, Logs};
pub use lookup::canonical_directory;
pub use output::CUT_MARK;
pub use policy::{Restrictions, SentPolicy};
pub use run::{Ran, Run};
use serde::{Serialize, de::DeserializeOwned};
pub use status::{Details, Report, Status};
pub use stop::{Stop, StopStatus, Stopped};
use tokio::sync::watch;
pub use up::{Member, Stack, StoppedOwn};
pub use view::{PastRun, Task, legend};
pub use wait::{Outcome, QUIET, Until, Wait, Waited};

use crate::{
    config::{Settings, TASK_FILE},
    error::{Error, Result},
    remote,
    store::Store,
};

/// A request that a [`Supervisor`] can perform. Each is one MCP tool.
#[expect(private_bounds, reason = "only this crate implements it")]
pub trait Operation: Perform + Serialize + DeserializeOwned + Send + 'static {
    /// The result of the request.
    type Answer: Serialize + DeserializeOwned + Send + 'static;
}

pub(crate) trait Perform {
    /// The name of the MCP tool.
    const TOOL: &str;

    fn place(&self) -> &Place;

    /// Whether it starts, stops or sends anything.
    fn writes(&self) -> bool;

    fn perform(self, call: &Call) -> impl Future<Output = Result<Self::Answer>> + Send
    where
        Self: Operation;
}

/// Where a [`Supervisor`] works, and what it may do.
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

/// Performs operations on the user's tasks. Any number may exist at once, in any processes.
#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

struct Shared {
    store: Store,
    settings_file: PathBuf,
    log_base: Option<PathBuf>,
    directory: PathBuf,
    /// Set when the project was named rather than found.
    project: Option<PathBuf>,
    config: Option<PathBuf>,
    restrictions: Restrictions,
    task_files: declarations::Cache,
    /// The projects whose task files a reload follows, beyond the supervisor's own.
    visited: watch::Sender<BTreeSet<PathBuf>>,
    sessions: remote::Pool,
}

impl Supervisor {
    /// Starts nothing and writes nothing.
    pub fn new(options: Options) -> Result<Self> {
        let Options { home, project, config, restrictions } = options;
        restrictions.check()?;
        let (state, settings) = homes(home)?;
        let config = config.as_deref().map(config_path).transpose()?;
        let project = project.or_else(|| Some(config.as_ref()?.parent()?.to_owned()));
        let store = Store::open(state)?;
        let resolve = |path: PathBuf| {
            lookup::canonical_directory(&path)
                .or_else(|error| lookup::deleted_project(&store, &path).ok_or(error))
        };
        let project = project.map(resolve).transpose()?;
        let directory = match (lookup::canonical_directory(Path::new(".")), &project) {
            (Ok(current), Some(project)) if current.starts_with(project) => current,
            (_, Some(project)) => project.clone(),
            (current, None) => current?,
        };
        Ok(Self(Arc::new(Shared {
            store,
            settings_file: settings.join("config.toml"),
            log_base: path_variable("TASKWARD_LOG_DIR").map(absolute).transpose()?,
            directory,
            project,
            config,
            restrictions,
            task_files: declarations::Cache::default(),
            visited: watch::Sender::default(),
            sessions: remote::Pool::default(),
        })))
    }

    /// Performs one request. Dropping the future ends the wait, never the task.
    pub async fn perform<O: Operation>(&self, request: O) -> Result<O::Answer> {
        self.perform_for(&Caller::default(), request).await
    }

    /// [`Supervisor::perform`], for a front end that knows who is asking.
    pub(crate) async fn perform_for<O: Operation>(
        &self,
        caller: &Caller,
        request: O,
    ) -> Result<O::Answer> {
        let call = self.call(caller, &request.place().here())?;
        if request.writes() {
            call.policy()?.permit_writing()?;
        }
        remote::perform(&call, request).await
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    pub(crate) fn sessions(&self) -> &remote::Pool {
        &self.0.sessions
    }

    /// The one folder of state and settings, unless they are in the user's own two.
    pub(crate) fn named_home(&self) -> Option<&Path> {
        self.settings_file().parent().filter(|folder| *folder == self.store().root())
    }

    pub(crate) fn settings_file(&self) -> &Path {
        &self.0.settings_file
    }

    /// Read each time, so that a tightened policy holds at once.
    pub(crate) fn settings(&self) -> Result<Settings> {
        Settings::load(self.settings_file())
    }

    pub(crate) fn log_base(&self) -> Option<&Path> {
        self.0.log_base.as_deref()
    }

    /// Where the task file of `project` is, or would be.
    pub(crate) fn task_file(&self, project: &Path) -> PathBuf {
        let named = self.0.config.clone().filter(|_| self.0.project.as_deref() == Some(project));
        named.unwrap_or_else(|| project.join(TASK_FILE))
    }
}

/// The folders of the state and of the settings. `XDG_*` has no say, since some clients strip it.
pub(crate) fn homes(named: Option<PathBuf>) -> Result<(PathBuf, PathBuf)> {
    if let Some(home) = named.or_else(|| path_variable("TASKWARD_HOME")) {
        return absolute(home).map(|home| (home.clone(), home));
    }
    let missing = || Error::internal("there is no home folder; set HOME or TASKWARD_HOME");
    let home = absolute(env::home_dir().ok_or_else(missing)?)?;
    Ok((home.join(".local/state/taskward"), home.join(".config/taskward")))
}

/// The folder is resolved but not the file, which may be a link that is replaced later.
fn config_path(path: &Path) -> Result<PathBuf> {
    let path = absolute(path.to_owned())?;
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.is_file() => {
            Ok(lookup::canonical_directory(folder)?.join(name))
        }
        _ => Err(Error::config(format!(
            "{} is not a file; give --config a task file",
            path.display()
        ))),
    }
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn absolute(path: PathBuf) -> Result<PathBuf> {
    let failure = |cause| Error::io(format_args!("resolve {}", path.display()), &cause);
    lookup::require_utf8(std::path::absolute(&path).map_err(failure)?)
}
