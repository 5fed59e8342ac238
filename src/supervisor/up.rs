//! Bringing a whole project up.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Call, Ensure, EnsureStatus, Ensured, Outcome, Stop, StopStatus, Until, Wait,
    converge::{Converged, Convergence, Intent},
    ensure,
    stopper::Stopper,
};
use crate::{
    error::{Error, Result},
    store::TaskDir,
    task::{Kind, Name, Reason, State},
};

/// No wait ends on the verdict `running`, so another host is asked this often.
const REMOTE_LOOK: Duration = Duration::from_secs(1);

/// The tasks that one `up` has set in motion, dependencies first.
pub struct Stack {
    pub members: Vec<Member>,
    /// The tasks that could not even be started.
    pub refusals: Vec<(Name, Error)>,
    /// It was this `up` that made a reload start new entries.
    has_marked_project: bool,
}

pub struct StoppedOwn {
    pub names: Vec<Name>,
    pub hint: Option<String>,
}

#[derive(Clone)]
pub struct Member(Launched);

#[derive(Clone)]
enum Launched {
    Here(Box<Converged>),
    /// On another host, with that host's first answer.
    Afar(Name, Box<Ensured>),
}

impl Call {
    /// Starts `names`, or else every `autostart` task, with all that they depend on. Does not wait.
    pub(crate) async fn up(&self, names: &[String]) -> Result<Stack> {
        self.policy()?.permit_writing()?;
        let wanted =
            if names.is_empty() { self.autostart_tasks()? } else { self.known(names).await? };
        let has_marked_project = names.is_empty() && !self.state().is_up();
        if has_marked_project {
            self.state().mark_up()?;
        }
        let mut convergence = Convergence::new(self);
        let (mut afar, mut refusals) = (Vec::new(), Vec::new());
        for name in wanted {
            let outcome = if self.declarations().get(&name).is_some_and(|it| it.host.is_some()) {
                let request = Ensure { wait_secs: Some(0.0), ..Ensure::new(name.as_str()) };
                let ensured = self.supervisor.perform_for(&self.caller, request).await;
                ensured.map(|it| afar.push(Launched::Afar(name.clone(), Box::new(it))))
            } else {
                convergence.converge(&name, &Intent::as_declared()).await.map(drop)
            };
            refusals.extend(outcome.err().map(|error| (name, error)));
        }
        let here = convergence.done.into_values().map(|it| Launched::Here(Box::new(it)));
        Ok(Stack { members: here.chain(afar).map(Member).collect(), refusals, has_marked_project })
    }

    fn autostart_tasks(&self) -> Result<Vec<Name>> {
        let declarations = self.declarations();
        if let Some(error) = &declarations.error {
            return Err(error.clone());
        }
        let autostart = declarations.tasks().filter(|(_, spec)| spec.autostart);
        let names: Vec<_> = autostart.map(|(name, _)| name.clone()).collect();
        let path = declarations.path.display();
        match (names.is_empty(), declarations.is_empty()) {
            (false, _) => Ok(names),
            (true, false) => {
                Err(Error::config(format!("{path} has no autostart task; name the ones to start")))
            }
            (true, true) if declarations.path.exists() => Err(Error::config(format!(
                "{path} declares no task; add one, as [tasks.NAME] with a command"
            ))),
            (true, true) => {
                Err(Error::config(format!("there is no {path}; `taskward init` writes one")))
            }
        }
    }

    /// A slip in one name starts none of the others.
    async fn known(&self, names: &[String]) -> Result<Vec<Name>> {
        let mut known = indexmap::IndexSet::new();
        for text in names {
            let name: Name = text.parse()?;
            if self.declarations().get(&name).is_none() {
                self.find(text).await?;
            }
            known.insert(name);
        }
        Ok(known.into_iter().collect())
    }
}

impl Stack {
    /// Stops what this `up` started and nothing else, dependants first.
    pub async fn stop_own(&self, call: &Call) -> Result<StoppedOwn> {
        let (mut dirs, mut stopped, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
        if self.has_marked_project {
            call.state().mark_down();
            dirs.extend(newcomers(call));
        }
        for Member(member) in self.members.iter().rev().filter(|member| member.is_started()) {
            match member {
                Launched::Here(here) => {
                    // Once someone else has started a task again, it is theirs.
                    let current = here.dir.read().ok().flatten();
                    let is_own = current.is_some_and(|it| it.keeper == here.record.keeper);
                    dirs.extend(is_own.then(|| here.dir.clone()));
                }
                Launched::Afar(name, _) => {
                    match call.supervisor.perform_for(&call.caller, Stop::new(name.as_str())).await
                    {
                        Ok(it) if it.status == StopStatus::Stopped => stopped.push(name.clone()),
                        other => outcome = outcome.and(other.map(drop)),
                    }
                }
            }
        }
        let mut stopper = Stopper::new(call, Reason::UpEnded, None);
        stopper.stop(dirs).await.and(outcome)?;
        let hint = stopper.hint();
        stopped.extend(stopper.stopped);
        Ok(StoppedOwn { names: stopped, hint })
    }
}

/// The `autostart` entries that the task file has gained since `call` read it.
fn newcomers(call: &Call) -> Vec<TaskDir> {
    let now = call.supervisor.declarations(&call.project);
    let new = now
        .tasks()
        .filter(|(name, spec)| spec.autostart && call.declarations().get(name).is_none());
    new.map(|(name, _)| call.state().task_dir(name)).collect()
}

impl Member {
    pub fn name(&self) -> &Name {
        match &self.0 {
            Launched::Here(here) => &here.record.name,
            Launched::Afar(name, _) => name,
        }
    }

    /// Whether it was not alive before.
    pub fn is_started(&self) -> bool {
        let status = match &self.0 {
            Launched::Here(here) => here.status,
            Launched::Afar(_, ensured) => ensured.status,
        };
        matches!(status, EnsureStatus::Started | EnsureStatus::Failed)
    }

    /// What `task_ensure` would answer.
    pub async fn verdict(self, call: &Call, deadline: Instant) -> Result<Ensured> {
        match self.0 {
            Launched::Here(here) => ensure::verdict(call, *here, deadline).await,
            Launched::Afar(_, ensured) => verdict_from_afar(call, *ensured, deadline).await,
        }
    }
}

/// A second ensure would start a task again that has just failed.
async fn verdict_from_afar(
    call: &Call,
    mut ensured: Ensured,
    deadline: Instant,
) -> Result<Ensured> {
    let is_job = ensured.task.kind == Kind::Job;
    while ensured.task.alive
        && (is_job || matches!(ensured.task.state, State::Starting | State::Stopping))
        && Instant::now() < deadline
    {
        let wait = Wait {
            until: Some(if is_job { Until::Exit } else { Until::Ready }),
            wait_secs: Some(REMOTE_LOOK.min(deadline - Instant::now()).as_secs_f64()),
            ..Wait::new(&ensured.task.name)
        };
        let waited = call.supervisor.perform_for(&call.caller, wait).await?;
        if waited.outcome == Outcome::Exited && !(is_job && waited.task.state == State::Completed) {
            ensured.status = EnsureStatus::Failed;
        }
        let output =
            Some(waited.output).filter(|it| !it.is_empty() && waited.outcome != Outcome::Ready);
        ensured = Ensured {
            task: waited.task,
            output,
            cursor: waited.cursor,
            hint: waited.hint,
            ..ensured
        };
    }
    Ok(ensured)
}
