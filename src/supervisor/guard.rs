//! The guard as one event of one agent meets it.

use std::{path::Path, time::Duration};

use tokio::time::{Instant, sleep};

use super::guard_worker;
use crate::{
    context::Call,
    error::Result,
    guard::{Action, Agent, Alert, EditedProjects, GuardedProject, Occasion},
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Guard {
    agent: Agent,
    /// Those with a service to check, among the projects that the agent works in or has edited.
    projects: Vec<GuardedProject>,
}

impl Guard {
    /// Records `action`, which `agent` took in the directory `cwd`, and has its changes checked in
    /// the background.
    pub(super) fn after(call: &Call, agent: Agent, cwd: &Path, action: &Action) -> Result<Self> {
        let edited = EditedProjects::of(call.store(), &agent.session);
        let is_named = matches!(action, Action::Edited(_));
        let paths = action.paths().iter().map(|path| &**path).chain((!is_named).then_some(cwd));
        let mut projects = Vec::<GuardedProject>::new();
        let is_new = |known: &[GuardedProject], it: &GuardedProject| {
            known.iter().all(|known| known.root() != it.root())
        };
        for project in paths.filter_map(|path| GuardedProject::around(call, path)) {
            if is_new(&projects, &project) {
                if matches!(action, Action::Edited(_) | Action::Ran { .. }) {
                    edited.add(project.root())?;
                }
                projects.push(project);
            }
        }
        let named = projects.len();
        for root in edited.read() {
            let project = GuardedProject::of(call.in_project(&root)?);
            if is_new(&projects, &project) && project.has_services() {
                projects.push(project);
            }
        }
        // A command may reach into any of the projects.
        for project in projects.iter().take(if is_named { named } else { usize::MAX }) {
            project.note(&agent, action)?;
        }
        let guard = Self { agent, projects };
        guard.start_workers()?;
        Ok(guard)
    }

    /// A fault that the agent's edits have caused, and that it has not heard of on this occasion.
    pub fn take_alert(&self, occasion: Occasion) -> Result<Option<Alert>> {
        for project in &self.projects {
            if let Some(alert) = project.take_alert(&self.agent, occasion)? {
                return Ok(Some(alert));
            }
        }
        // The last look at the files may have found changes.
        self.start_workers()?;
        Ok(None)
    }

    /// Waits until the agent's edits have been checked, and at most until `deadline`.
    pub async fn await_checks(&self, deadline: Instant) {
        self.await_none(deadline, |it| it.read().is_pending_for(&self.agent)).await;
    }

    /// Like [`Guard::await_checks`], and then until a stop has been told of the faults.
    pub async fn await_hold(&self, deadline: Instant) {
        let is_open = |project: &GuardedProject| {
            let state = project.read();
            state.is_pending_for(&self.agent) || state.has_due(&self.agent, Occasion::Stopping)
        };
        self.await_none(deadline, is_open).await;
    }

    async fn await_none(&self, deadline: Instant, is_open: impl Fn(&GuardedProject) -> bool) {
        while Instant::now() < deadline && self.projects.iter().any(&is_open) {
            sleep(POLL_INTERVAL).await;
        }
    }

    fn start_workers(&self) -> Result<()> {
        let idle = self.projects.iter().filter(|it| it.read().has_work() && !it.has_worker());
        idle.into_iter().try_for_each(guard_worker::start)
    }
}
