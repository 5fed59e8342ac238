//! One call: its caller, its project, and what it has read of that.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::time::sleep;

use super::{
    caller::Caller,
    declarations::Declarations,
    named_urls::NamedUrls,
    policy::Policy,
    workspace::{Workspace, canonical_directory, deleted_project},
};
use crate::{
    api::{Hint, Operation, WakeRoute},
    config::expand_tilde,
    error::{Error, Result},
    keeper::{self, Follower, Interest, Request},
    store::{Origin, Project, Record, Store, TaskDir},
    task::Name,
};

/// How often the files are read for a task whose keeper cannot or must not be asked.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Call {
    pub workspace: Arc<Workspace>,
    pub caller: Caller,
    pub directory: PathBuf,
    pub project: PathBuf,
    /// The project of a call without `cwd`.
    pub own_project: PathBuf,
    pub has_cwd: bool,
    declarations: OnceLock<Declarations>,
    policy: OnceLock<Result<Policy>>,
    named_urls: OnceLock<Option<Arc<NamedUrls>>>,
}

impl Call {
    /// A call in the directory `cwd`, or else in the caller's own.
    pub fn new(workspace: &Arc<Workspace>, caller: &Caller, cwd: Option<&str>) -> Result<Self> {
        let named = caller.confined_to.as_ref().or(caller.project.as_ref());
        let own_directory = named.cloned().unwrap_or_else(|| workspace.own_directory());
        let own_project = named.cloned().unwrap_or_else(|| workspace.project_of(&own_directory));
        let (directory, project) = match cwd {
            None => (own_directory.clone(), own_project.clone()),
            Some(cwd) => {
                let path = own_directory.join(expand_tilde(cwd));
                let found = match (canonical_directory(&path), &caller.confined_to) {
                    (Ok(directory), None) => {
                        let directory = workspace.as_recorded(directory);
                        Ok((workspace.project_of(&directory), directory))
                    }
                    (Ok(directory), bound) => {
                        Ok((workspace.root_of(&directory, bound.as_deref()), directory))
                    }
                    (Err(error), _) => deleted_project(&workspace.store, &path)
                        .map(|project| (project.clone(), project))
                        .ok_or_else(|| Error::invalid(format!("{error}, or leave cwd out"))),
                };
                // A confined caller does not even learn which directories exist elsewhere.
                if caller.confined_to.is_some()
                    && !found.as_ref().is_ok_and(|it| it.0 == own_project)
                {
                    return Err(Error::not_allowed(
                        "cwd is not a directory of the project that this access is bound to",
                    ));
                }
                found.map(|(project, directory)| (directory, project))?
            }
        };
        let sent = caller.remote.as_ref().and_then(|remote| remote.declarations.clone());
        Ok(Call {
            workspace: workspace.clone(),
            caller: caller.clone(),
            directory,
            // A remote caller's entries run in this project, so it counts as that caller's own.
            own_project: if sent.is_some() { project.clone() } else { own_project },
            project,
            has_cwd: cwd.is_some(),
            declarations: sent.map(OnceLock::from).unwrap_or_default(),
            policy: OnceLock::new(),
            named_urls: OnceLock::new(),
        })
    }

    /// The same caller, in the project that the directory `cwd` is in.
    pub fn in_directory(&self, cwd: Option<&str>) -> Result<Self> {
        Self::new(&self.workspace, &self.caller, cwd)
    }

    /// The same caller, with exactly `project` as its own.
    pub fn in_project(&self, project: &Path) -> Result<Self> {
        Self::new(
            &self.workspace,
            &Caller { project: Some(project.into()), ..self.caller.clone() },
            None,
        )
    }

    /// The same call, which will read the task file, the policy and the labels again.
    pub fn renewed(&self) -> Self {
        Self {
            declarations: OnceLock::new(),
            policy: OnceLock::new(),
            named_urls: OnceLock::new(),
            ..self.clone()
        }
    }

    pub fn store(&self) -> &Store {
        &self.workspace.store
    }

    /// The folder in the store that holds the state of the call's project.
    pub fn state(&self) -> Project {
        self.store().project(&self.project)
    }

    /// The project's task file, read once for the call.
    pub fn declarations(&self) -> &Declarations {
        self.declarations.get_or_init(|| self.workspace.declarations(&self.project))
    }

    /// The same call with a later version of the task file, if one was saved since it was read.
    pub fn with_newer_task_file(&self) -> Option<Self> {
        let newer = self.workspace.declarations(&self.project);
        newer
            .supersedes(self.declarations())
            .then(|| Self { declarations: newer.into(), ..self.clone() })
    }

    pub fn policy(&self) -> Result<&Policy> {
        let policy = self.policy.get_or_init(|| {
            let own = Policy::new(
                self.workspace.settings()?,
                &self.workspace.restrictions,
                self.caller.audience,
            )?;
            self.caller
                .remote
                .iter()
                .try_fold(own, |policy, remote| policy.with_sent(&remote.policy))
        });
        policy.as_ref().map_err(Error::clone)
    }

    /// The task's URL through the proxy, if that runs. It is of no use on another machine.
    pub fn named_url(&self, record: &Record) -> Option<String> {
        if record.url.is_none() || self.caller.remote.is_some() {
            return None;
        }
        self.named_urls
            .get_or_init(|| NamedUrls::read(self.store()).map(Arc::new))
            .as_ref()?
            .of(record)
    }

    pub fn origin(&self) -> Origin {
        Origin {
            directory: self.directory.clone(),
            project: self.own_project.clone(),
            checkout: self.caller.remote.as_ref().and_then(|it| it.checkout.clone()),
            conversation: self.caller.conversation.clone(),
            tool_use: self.caller.tool_use.clone(),
            wake: match self.caller.wake {
                // A caller on another machine is woken there.
                WakeRoute::Keeper(wake) if self.caller.remote.is_none() => Some(wake),
                _ => None,
            },
            is_dependency: false,
        }
    }

    pub fn show_progress(&self, what: String) {
        if let Some(progress) = &self.caller.progress {
            progress.send_if_modified(|shown| std::mem::replace(shown, what) != *shown);
        }
    }

    /// Gives the project's agents a notice of a task that may never have started.
    pub fn note(&self, name: &Name, text: String) {
        self.state().note(&self.project, name, text);
    }

    /// Returns when the caller has gone away.
    pub async fn cancelled(&self) -> Error {
        let Some(progress) = &self.caller.progress else { return std::future::pending().await };
        progress.closed().await;
        Error::internal("the call was cancelled")
    }

    /// Makes a call that reads only files count as a use of a task that has an `idle_timeout`.
    pub async fn touch(&self, dir: &TaskDir, record: &Record) {
        if record.state.is_alive()
            && record.spec().idle_timeout.is_some()
            && !self.caller.is_passive
        {
            let _ = keeper::ask(dir, &Request::Touch).await;
        }
    }

    /// Returns when the follower's task may have changed. Safe to cancel.
    pub async fn await_change(&self, follower: &mut Follower, interest: Interest) -> Result<()> {
        let record = follower.record();
        // A keeper counts a waiting follower as a use, which a passive caller must not be.
        let would_keep_busy = self.caller.is_passive && record.spec().idle_timeout.is_some();
        if record.state.is_active() && !would_keep_busy {
            return follower.changed(interest).await;
        }
        sleep(POLL_INTERVAL).await;
        follower.reread()
    }

    pub fn word(&self, hint: Hint) -> String {
        self.caller.audience.word(&hint)
    }

    /// The name by which the caller knows an operation.
    pub fn tool<O: Operation>(&self) -> String {
        self.caller.audience.tool::<O>()
    }
}
