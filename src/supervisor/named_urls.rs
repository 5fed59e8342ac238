//! From the label of a named URL to a task that serves, which is started if need be.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use tokio::sync::watch;

use super::{Caller, Supervisor, dispatch};
use crate::{
    api::{Audience, Ensure, List},
    context::Call,
    error::{Error, ErrorCode, Result},
    keeper,
    local::{self, Serving},
    store::{Labels, ProxyDir, TaskDir},
    task::{Kind, Name, Spec},
};

/// Whether a request may start the task that it is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MayStart {
    Yes,
    No,
}

impl Supervisor {
    pub(crate) fn proxy_dir(&self) -> ProxyDir {
        self.0.store.proxy_dir()
    }

    /// The variables with which a process in another directory finds the same state and logs.
    pub(crate) fn folder_variables(&self) -> impl Iterator<Item = (&str, &Path)> {
        let folders = &self.0.folders;
        let home = folders.named_home().map(|path| ("TASKWARD_HOME", path));
        home.into_iter().chain(folders.log_base.as_deref().map(|path| ("TASKWARD_LOG_DIR", path)))
    }

    /// Tells the running proxy of this project, and gives a label to every task that has a URL.
    pub(crate) fn assign_labels(&self) -> Result<Labels> {
        let (call, dir) = (self.call(&Caller::default())?, self.proxy_dir());
        dir.add_project(&call.project)?;
        // Showing a task's named URL is what assigns its label.
        let all = List { all: true, ..List::default() };
        local::list_with_stopped(&call, &all, &local::UnsavedRecords::default())?;
        dir.labels()
    }

    /// Where the task that has `label` serves right now. `None` if it would have to be started, and
    /// may not be. A task that is alive is never restarted.
    pub(crate) async fn serving(
        &self,
        label: &str,
        may_start: MayStart,
        progress: watch::Sender<String>,
    ) -> Result<Option<Serving>> {
        let (project, name) = self.owner_of(label)?;
        let caller = Caller {
            audience: Audience::Person,
            // The project's agents must still get their notice of a failure.
            is_passive: true,
            project: Some(project),
            progress: Some(progress),
            ..Caller::default()
        };
        let call = self.call(&caller)?;
        let dir = call.state().task_dir(&name);
        let is_declared = || call.declarations().get(&name).is_some_and(is_local_service);

        // The keeper checks its listeners again, since another worktree may have the port by now.
        let mut record = keeper::look(&dir).await?;
        if record.as_ref().is_none_or(|it| !it.is_wanted()) && is_declared() {
            if may_start == MayStart::No {
                return Ok(None);
            }
            let request = Ensure { wait_secs: Some(0.0), ..Ensure::new(name.as_str()) };
            dispatch::perform(&call, request).await?;
            record = dir.read()?;
        }
        let record = record.ok_or_else(|| not_here(&call, &name))?;
        local::await_serving(&call, &dir, record).await.map(Some)
    }

    fn owner_of(&self, label: &str) -> Result<(PathBuf, Name)> {
        let dir = self.proxy_dir();
        let labels = dir.labels()?;
        if let Some((project, name)) = labels.owner(label).filter(|it| it.0.exists()) {
            return Ok((project.into(), name.clone()));
        }
        match &self.unlabelled_tasks(&labels, label)?[..] {
            [(project, name)] if dir.assign_label(project, name)? == label => {
                Ok((project.clone(), name.clone()))
            }
            [] | [_] => Err(Error::new(
                ErrorCode::NotFound,
                format!(
                    "no task is named {label}; run `taskward proxy status` in its project, which \
                     lists the names and makes a new project known"
                ),
            )),
            several => {
                let places: Vec<_> =
                    several.iter().map(|it| format!("{} in {}", it.1, it.0.display())).collect();
                let message = format!(
                    "{label} could be {}; start the one that you mean with `taskward ensure`, \
                     which prints its name",
                    places.join(" or ")
                );
                Err(Error::new(ErrorCode::Ambiguous, message))
            }
        }
    }

    /// The live tasks and declared services that have no label yet, and would prefer this one.
    fn unlabelled_tasks(&self, labels: &Labels, label: &str) -> Result<Vec<(PathBuf, Name)>> {
        let read = |dir: &TaskDir| dir.read().ok()?;
        let live = self.0.store.active_task_dirs()?;
        let mut tasks: BTreeSet<_> =
            live.iter().filter_map(read).map(|it| (it.project, it.name)).collect();
        let mut projects: BTreeSet<_> = labels.projects().map(Path::to_owned).collect();
        for project in self.0.store.projects()? {
            projects.extend(project.task_dirs()?.iter().find_map(read).map(|it| it.project));
        }
        for project in projects.into_iter().filter(|it| it.exists()) {
            let declarations = self.0.declarations(&project);
            let services = declarations.tasks().filter(|(_, spec)| is_local_service(spec));
            tasks.extend(services.map(|(name, _)| (project.clone(), name.clone())));
        }
        tasks.retain(|(project, name)| {
            Labels::preferred(project, name) == label && labels.of(project, name).is_none()
        });
        Ok(tasks.into_iter().collect())
    }
}

fn is_local_service(spec: &Spec) -> bool {
    spec.kind == Kind::Service && spec.host.is_none()
}

fn not_here(call: &Call, name: &Name) -> Error {
    match call.declarations().host_of(name) {
        Some(host) => Error::new(
            ErrorCode::NotFound,
            format!("{name} is declared for {host}, and a task on a host has no name; use its url"),
        ),
        None => call.not_found(name, ""),
    }
}
