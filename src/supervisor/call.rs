//! One call: its caller, its project, and what it has read of that.

use std::{path::PathBuf, sync::OnceLock};

use super::{
    Caller, Place, Supervisor, Task, WakeRoute, declarations::Declarations, lookup, policy::Policy,
};
use crate::{
    config::with_home,
    error::{Error, Result, excerpt},
    keeper::{self, Request},
    store::{Mark, Origin, Project, Record, TaskDir},
    task::Name,
};

#[derive(Clone)]
pub struct Call {
    pub supervisor: Supervisor,
    pub caller: Caller,
    pub directory: PathBuf,
    pub project: PathBuf,
    /// The project of a call without `cwd`.
    pub own_project: PathBuf,
    pub has_cwd: bool,
    declarations: OnceLock<Declarations>,
    policy: OnceLock<Result<Policy>>,
}

impl Supervisor {
    /// A call in the caller's own project.
    pub(crate) fn own_call(&self, caller: &Caller) -> Result<Call> {
        self.call(caller, &Place::default())
    }

    pub(crate) fn call(&self, caller: &Caller, place: &Place) -> Result<Call> {
        if let Some(host) = place.host() {
            return Err(Error::invalid(format!(
                "this works only on the task's own machine; log in to {:?} and run it there",
                excerpt(host, 60)
            )));
        }
        let named = caller.confined_to.as_ref().or(caller.project.as_ref());
        let own_directory = named.unwrap_or(&self.0.directory);
        let own_project = named.cloned().unwrap_or_else(|| self.project_of(own_directory));
        let cwd = place.cwd();
        let (directory, project) = match cwd {
            None => (own_directory.clone(), own_project.clone()),
            Some(cwd) => {
                let path = own_directory.join(with_home(cwd));
                let found = match (lookup::canonical_directory(&path), &caller.confined_to) {
                    (Ok(directory), None) => Ok((self.project_of(&directory), directory)),
                    (Ok(directory), bound) => {
                        Ok((self.root_of(&directory, bound.as_deref()), directory))
                    }
                    (Err(error), _) => lookup::deleted_project(self.store(), &path)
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
            supervisor: self.clone(),
            caller: caller.clone(),
            directory,
            // Where a visitor's entries run is the visitor's own project on this machine.
            own_project: if sent.is_some() { project.clone() } else { own_project },
            project,
            has_cwd: cwd.is_some(),
            declarations: sent.map(OnceLock::from).unwrap_or_default(),
            policy: OnceLock::new(),
        })
    }
}

impl Call {
    /// The state of the call's project.
    pub fn state(&self) -> Project {
        self.supervisor.store().project(&self.project)
    }

    /// The project's task file, read once for the call.
    pub fn declarations(&self) -> &Declarations {
        self.declarations.get_or_init(|| self.supervisor.declarations(&self.project))
    }

    /// The same call with a later version of the task file, if one was saved since it was read.
    pub fn with_newer_task_file(&self) -> Option<Self> {
        let newer = self.supervisor.declarations(&self.project);
        newer
            .supersedes(self.declarations())
            .then(|| Self { declarations: newer.into(), ..self.clone() })
    }

    pub fn policy(&self) -> Result<&Policy> {
        let policy = self.policy.get_or_init(|| {
            let own = Policy::new(self.supervisor.settings()?, &self.supervisor.0.restrictions)?;
            self.caller.remote.iter().try_fold(own, |policy, remote| policy.under(&remote.terms))
        });
        policy.as_ref().map_err(Error::clone)
    }

    pub fn origin(&self) -> Origin {
        Origin {
            directory: self.directory.clone(),
            project: self.own_project.clone(),
            conversation: self.caller.conversation.clone(),
            tool_use: self.caller.tool_use.clone(),
            wake: match self.caller.wake {
                // A visitor is woken on its own machine.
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
    pub async fn abandoned(&self) -> Error {
        let Some(progress) = &self.caller.progress else { return std::future::pending().await };
        progress.closed().await;
        Error::internal("the call was cancelled")
    }

    /// Notes that the answer holds the output of `run`, read after it ended.
    pub fn observe(&self, dir: &TaskDir, record: &Record, run: u32) {
        let caller = &self.caller;
        let is_theirs = dir.belongs_to(
            run,
            record.origin.conversation.as_deref(),
            caller.conversation.as_deref(),
        );
        if record.ended_run(run).is_some() && !caller.is_passive && is_theirs {
            dir.mark(Mark::Seen, run);
        }
    }

    /// Notes that the answer also says how the record's run ended, so that no notice need.
    pub fn report_end(&self, dir: &TaskDir, record: &Record) {
        self.observe(dir, record, record.run);
        if let Some(inbox) =
            self.caller.inbox.as_ref().filter(|_| record.ended_run(record.run).is_some())
        {
            inbox.skip(dir, record.run);
        }
    }

    /// [`Call::observe`], for a task on another host, of which `marks` is all that is here.
    pub fn observe_elsewhere(&self, marks: &TaskDir, task: &Task, starter: Option<&str>) {
        let asker = self.caller.conversation.as_deref();
        let run = task.run.filter(|&run| !task.alive && marks.belongs_to(run, starter, asker));
        if let Some(run) = run.filter(|_| !self.caller.is_passive) {
            marks.mark(Mark::Seen, run);
        }
    }

    /// [`Call::report_end`], likewise.
    pub fn report_end_elsewhere(&self, marks: &TaskDir, task: &Task, starter: Option<&str>) {
        self.observe_elsewhere(marks, task, starter);
        if let (Some(inbox), Some(run), false) = (&self.caller.inbox, task.run, task.alive) {
            inbox.skip(marks, run);
        }
    }

    /// Tells a keeper that counts idle time of a call that reads only files.
    pub async fn touch(&self, dir: &TaskDir, record: &Record) {
        if record.state.is_alive()
            && record.spec().idle_timeout.is_some()
            && !self.caller.is_passive
        {
            let _ = keeper::ask(dir, &Request::Touch).await;
        }
    }
}
