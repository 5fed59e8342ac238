//! One call: who makes it, where, and for how long it may wait.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::Instant};

use super::{
    Inbox, Supervisor, Task,
    declarations::Declarations,
    lookup,
    policy::{Policy, Terms},
};
use crate::{
    error::{Error, Result, excerpt},
    keeper::{self, Request},
    logs::Cursor,
    store::{Mark, Origin, Project, Record, Slot, Wake},
    task::Name,
};

pub const DEFAULT_WAIT_SECS: f64 = 25.0;
/// For the calls that expect a quick answer or none.
pub const SHORT_WAIT_SECS: f64 = 2.0;
const LONGEST_WAIT_SECS: f64 = 3600.0;

/// Where a request applies.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Place {
    /// Directory, if not the current one
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<String>,
    /// SSH host, if not this machine
    #[arg(long)]
    pub host: Option<String>,
}

impl Place {
    pub(crate) fn cwd(&self) -> Option<&str> {
        self.cwd.as_deref().filter(|cwd| !cwd.is_empty())
    }

    pub(crate) fn host(&self) -> Option<&str> {
        self.host.as_deref().filter(|host| !host.is_empty())
    }

    /// The part that concerns this machine: beside a host, `cwd` is a path there.
    pub(crate) fn here(&self) -> Self {
        Self { cwd: self.cwd.clone().filter(|_| self.host().is_none()), host: None }
    }
}

/// What a front end knows of who is asking.
#[derive(Clone, Default)]
pub struct Caller {
    pub conversation: Option<String>,
    pub tool_use: Option<String>,
    pub wake: WakeRoute,
    /// Looks on without answering for the work, so that its reads leave an end unobserved.
    pub is_onlooker: bool,
    /// Its own project, in place of the supervisor's.
    pub project: Option<PathBuf>,
    /// The only project that it may see.
    pub confined_to: Option<PathBuf>,
    /// Takes what a wait is waiting for. Once nobody listens, the wait is given up.
    pub progress: Option<watch::Sender<String>>,
    pub inbox: Option<Arc<Inbox>>,
    pub visit: Option<Arc<Visit>>,
}

/// What a caller on another machine brings along.
pub struct Visit {
    pub terms: Terms,
    /// They stand in for the task file of the call's project.
    pub declarations: Option<Declarations>,
}

/// How the caller can learn of a job's end after its turn is over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WakeRoute {
    #[default]
    None,
    /// `task_wait` answers with an MCP task.
    McpTask,
    Keeper(Wake),
    /// The caller is a shell, which can simply wait.
    Shell,
}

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
                let directory = lookup::canonical_directory(&own_directory.join(with_home(cwd)));
                let found = directory.map(|directory| match caller.confined_to.as_deref() {
                    None => (self.project_of(&directory), directory),
                    bound => (self.root_of(&directory, bound), directory),
                });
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
        let sent = caller.visit.as_ref().and_then(|visit| visit.declarations.clone());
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

    pub fn policy(&self) -> Result<&Policy> {
        let policy = self.policy.get_or_init(|| {
            let own = Policy::new(self.supervisor.settings()?, &self.supervisor.0.restrictions)?;
            self.caller.visit.iter().try_fold(own, |policy, visit| policy.under(&visit.terms))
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
                WakeRoute::Keeper(wake) if self.caller.visit.is_none() => Some(wake),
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
    pub fn observe(&self, slot: &Slot, record: &Record, run: u32) {
        let caller = &self.caller;
        let is_theirs = slot.belongs_to(
            run,
            record.origin.conversation.as_deref(),
            caller.conversation.as_deref(),
        );
        if record.ending(run).is_some() && !caller.is_onlooker && is_theirs {
            slot.mark(Mark::Seen, run);
        }
    }

    /// Notes that the answer also says how the record's run ended, so that no notice need.
    pub fn report_end(&self, slot: &Slot, record: &Record) {
        self.observe(slot, record, record.run);
        if let Some(inbox) =
            self.caller.inbox.as_ref().filter(|_| record.ending(record.run).is_some())
        {
            inbox.skip(slot, record.run);
        }
    }

    /// [`Call::observe`], for a task on another host, of which `marks` is all that is here.
    pub fn observe_elsewhere(&self, marks: &Slot, task: &Task, starter: Option<&str>) {
        let asker = self.caller.conversation.as_deref();
        let run = task.run.filter(|&run| !task.alive && marks.belongs_to(run, starter, asker));
        if let Some(run) = run.filter(|_| !self.caller.is_onlooker) {
            marks.mark(Mark::Seen, run);
        }
    }

    /// [`Call::report_end`], likewise.
    pub fn report_end_elsewhere(&self, marks: &Slot, task: &Task, starter: Option<&str>) {
        self.observe_elsewhere(marks, task, starter);
        if let (Some(inbox), Some(run), false) = (&self.caller.inbox, task.run, task.alive) {
            inbox.skip(marks, run);
        }
    }

    /// Tells a keeper that counts idle time of a call that reads only files.
    pub async fn touch(&self, slot: &Slot, record: &Record) {
        if record.state.is_alive()
            && record.spec().idle_timeout.is_some()
            && !self.caller.is_onlooker
        {
            let _ = keeper::ask(slot, &Request::Touch).await;
        }
    }
}

/// When a wait of `wait_secs` ends.
pub fn deadline(wait_secs: Option<f64>, default: f64) -> Result<Instant> {
    match wait_secs.unwrap_or(default) {
        secs @ 0.0..=LONGEST_WAIT_SECS => Ok(Instant::now() + Duration::from_secs_f64(secs)),
        secs => Err(Error::invalid(format!("wait_secs is {secs}; use 0 to {LONGEST_WAIT_SECS}"))),
    }
}

/// A `cursor` argument, checked against the task that it is used on.
pub fn cursor(text: Option<&str>, record: &Record) -> Result<Option<Cursor>> {
    let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(None) };
    let cursor: Cursor = text.parse()?;
    if !cursor.belongs_to(&record.log) {
        return Err(Error::invalid(format!(
            "the cursor is not one of {}, or its log was purged since; leave it out to get a new one",
            record.name
        )));
    }
    Ok(Some(cursor))
}

/// `path`, with a leading `~` as the home folder.
pub fn with_home(path: &str) -> PathBuf {
    let in_home = Path::new(path).strip_prefix("~").ok().zip(std::env::home_dir());
    in_home.map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}
