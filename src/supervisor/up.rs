//! Bringing a whole project up.

use std::{cmp::Reverse, time::Duration};

use indexmap::IndexSet;
use tokio::{sync::watch, time::Instant};

use super::{Caller, Supervisor, dispatch::perform, route};
use crate::{
    api::{
        Ensure, EnsureStatus, Ensured, Hint, Outcome, Place, Stop, StopStatus, Stopped, Until, Wait,
    },
    context::{Call, is_done_once},
    error::{Error, Result},
    local::{self, Converged, Convergence, Intent, Stopper},
    os,
    remote::RemoteTasks,
    store::{Record, TaskDir},
    task::{Kind, Name, Overlay, Reason, State},
};

/// How often a host is asked for a verdict. `task_wait` has no condition for the state `running`.
const HOST_POLL: Duration = Duration::from_secs(1);

/// The tasks that one `up` has started or found running, dependencies first.
#[derive(Clone)]
pub struct Stack {
    call: Call,
    pub members: Vec<StackTask>,
    /// The tasks that could not even be started.
    pub refusals: Vec<(Name, Error)>,
    /// This `up` marked the project as up, which makes a reload start new entries. It must remove
    /// the mark when it ends.
    has_marked_project: bool,
}

#[derive(Clone)]
pub struct StackTask(Call, Launched);

#[derive(Clone)]
enum Launched {
    Here(Box<Converged>),
    /// On another host, with that host's first answer.
    OnHost(Name, Box<Ensured>),
}

impl Supervisor {
    /// Starts `names`, or else every `autostart` task, with all that they depend on. Does not wait.
    pub(crate) async fn up(&self, caller: &Caller, names: &[String]) -> Result<Stack> {
        self.ensure_several(caller, names, &Ensure::default()).await
    }

    /// [`Supervisor::up`], with the `force` and `no_deps` of `options` for each of `names`.
    pub(crate) async fn ensure_several(
        &self,
        caller: &Caller,
        names: &[String],
        options: &Ensure,
    ) -> Result<Stack> {
        let &Ensure { force, no_deps, .. } = options;
        // The id goes into the origin of each task, by which `stop_own` knows it.
        let tool_use = Some(format!("up-{:016x}", os::random()));
        let call = &self.call(&Caller { tool_use, ..caller.clone() })?;
        call.policy()?.permit_writing()?;
        let mut wanted = if names.is_empty() {
            autostart_tasks(call)?
        } else {
            known_names(call, names).await?
        };
        if force || no_deps {
            wanted.sort_by_cached_key(|name| call.declarations().depth(name));
        }
        let has_marked_project = names.is_empty() && !call.state().is_up();
        if has_marked_project {
            call.state().mark_up()?;
        }
        let mut convergence = Convergence::new(call);
        convergence.skips_dependencies = no_deps;
        let intent = Intent::Ensure { given: Overlay::default(), force };
        let (mut on_hosts, mut refusals) = (Vec::new(), Vec::new());
        for name in wanted {
            let request =
                Ensure { force, no_deps, wait_secs: Some(0.0), ..Ensure::new(name.as_str()) };
            let outcome =
                if route::choose(call, &request.clone().into()).map_or(true, |it| it.is_some()) {
                    let ensured = perform(call, request).await;
                    ensured.map(|it| on_hosts.push(Launched::OnHost(name.clone(), Box::new(it))))
                } else {
                    convergence.converge(&name, &intent).await.map(drop)
                };
            refusals.extend(outcome.err().map(|error| (name, error)));
        }
        let here = convergence.done.into_values().map(|it| Launched::Here(Box::new(it)));
        let members = here.chain(on_hosts).map(|it| StackTask(call.clone(), it)).collect();
        Ok(Stack { call: call.clone(), members, refusals, has_marked_project })
    }
}

fn autostart_tasks(call: &Call) -> Result<Vec<Name>> {
    let declarations = call.declarations();
    if let Some(error) = &declarations.error {
        return Err(error.clone());
    }
    let autostart = declarations.tasks().filter(|(_, spec)| spec.autostart);
    let names: Vec<_> = autostart.map(|(name, _)| name.clone()).collect();
    let path = declarations.path.display();
    match (names.is_empty(), declarations.is_empty()) {
        (false, _) => Ok(names.into_iter().filter(|name| !is_done_once(call, name)).collect()),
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

/// Replaces a group by its members. Fails on the first unknown name, so that a typo starts none
/// of the others.
pub(super) async fn known_names(call: &Call, names: &[String]) -> Result<Vec<Name>> {
    let on_hosts = RemoteTasks::of(call).own();
    let mut known = IndexSet::new();
    for text in &call.declarations().without_groups(names) {
        let name: Name = text.parse()?;
        if call.declarations().get(&name).is_none()
            && !on_hosts.iter().any(|it| it.address.name == name)
        {
            call.find(text).await?;
        }
        known.insert(name);
    }
    Ok(known.into_iter().collect())
}

impl Stack {
    pub(super) fn empty(call: Call) -> Self {
        Self { call, members: Vec::new(), refusals: Vec::new(), has_marked_project: false }
    }

    /// Adds tasks that `call` has converged on this machine.
    pub(super) fn add(&mut self, call: &Call, tasks: impl Iterator<Item = Converged>) {
        self.members.extend(tasks.map(|it| StackTask(call.clone(), Launched::Here(Box::new(it)))));
    }

    /// Gives the project's agents a notice of each task that could not be started.
    pub fn note_refusals(&self) {
        for (name, error) in &self.refusals {
            self.call.note(name, format!("was not brought up: {error}"));
        }
    }

    /// Stops what this `up` started and nothing else, dependants first. What the tasks of others
    /// still need stays.
    pub async fn stop_own(&self) -> Result<Stopped> {
        let call = &self.call;
        if self.has_marked_project {
            call.state().mark_down();
        }
        let (mut dirs, on_hosts) = self.own_tasks();
        let (mut stopped, mut outcome) = (Vec::new(), Ok(()));
        for (name, host) in on_hosts {
            let place = Place { host, cwd: None };
            let request = Stop { place, only_own: true, ..Stop::new(name.as_str()) };
            match perform(call, request).await {
                Ok(answer) if answer.status == StopStatus::Stopped => stopped.push(answer),
                other => outcome = outcome.and(other.map(drop)),
            }
        }
        let left_running = self.spare_needed(&mut dirs)?;
        let mut stopper = Stopper::new(call, Reason::UpEnded, None);
        stopper.stop(dirs).await.and(outcome)?;
        let mut answer = stopper.answer(&Stop { all: true, ..Stop::default() });
        let names = stopped.iter().filter_map(|it| it.name.clone());
        answer.names.get_or_insert_default().splice(..0, names);
        stopped.into_iter().for_each(|it| answer.cleanup.extend(it.cleanup));
        let hints = answer.hint.take().into_iter().chain(left_running.map(|it| call.word(it)));
        answer.hint = hints.reduce(|first, second| format!("{first} {second}"));
        Ok(answer)
    }

    /// The tasks that [`Stack::stop_own`] would stop now, some of which may have ended.
    pub fn names_to_stop(&self) -> Vec<Name> {
        let (mut dirs, on_hosts) = self.own_tasks();
        let _hint = self.spare_needed(&mut dirs);
        let here = dirs.iter().filter_map(|dir| Some(dir.read().ok()??.name));
        on_hosts.into_iter().map(|(name, _)| name).chain(here).collect()
    }

    /// What this `up` started, dependants first: here, and by name and host elsewhere.
    fn own_tasks(&self) -> (Vec<TaskDir>, Vec<(Name, Option<String>)>) {
        let call = &self.call;
        let (mut dirs, mut on_hosts) = (Vec::new(), Vec::new());
        if self.has_marked_project {
            let remote_tasks = RemoteTasks::of(call).own();
            for name in added_entries(call) {
                dirs.push(call.state().task_dir(&name));
                let live = remote_tasks.iter().filter(|it| it.is_declared && it.is_live());
                let own = live.filter(|it| it.address.name == name);
                on_hosts.extend(own.map(|it| (name.clone(), Some(it.host.clone()))));
            }
        }
        for StackTask(starter, member) in
            self.members.iter().rev().filter(|member| member.is_started())
        {
            match member {
                Launched::Here(here) => {
                    // Once someone else has started a task again, it is theirs. A reload that does
                    // so gives it a new keeper, but keeps its origin.
                    let is_own = here.dir.read().ok().flatten().is_some_and(|it| {
                        it.keeper == here.record.keeper
                            || it.origin.tool_use == starter.caller.tool_use
                    });
                    dirs.extend(is_own.then(|| here.dir.clone()));
                }
                Launched::OnHost(name, first) => {
                    on_hosts.push((name.clone(), first.task.host.clone()))
                }
            }
        }
        (dirs, on_hosts)
    }

    /// Takes out of `doomed` the services that another live task depends on. Gives a hint if a
    /// person could have expected more to stop.
    fn spare_needed(&self, doomed: &mut Vec<TaskDir>) -> Result<Option<Hint>> {
        let call = &self.call.renewed();
        let live = |dir: &TaskDir| dir.read().ok().flatten().filter(Record::is_wanted);
        let own: Vec<_> = doomed.iter().filter_map(live).map(|it| it.name).collect();
        let (mut tasks, mut needed) = (Vec::new(), IndexSet::new());
        for other in call.state().active_task_dirs()?.iter().filter_map(live) {
            let mut upstream = call.declarations().upstream(other.spec());
            // A job matters only to a task that is still waiting for it.
            let is_service = |name: &Name| {
                call.declarations().get(name).is_some_and(|it| it.kind == Kind::Service)
            };
            upstream.retain(|name| {
                own.contains(name) && (is_service(name) || other.awaited().is_some())
            });
            let was_own = self.members.iter().any(|it| it.is_started() && *it.name() == other.name);
            if !own.contains(&other.name) && (was_own || !upstream.is_empty()) {
                tasks.push(other.name);
                needed.extend(upstream);
            }
        }
        doomed.retain(|dir| live(dir).is_none_or(|it| !needed.contains(&it.name)));
        let needed = needed.into_iter().collect();
        Ok((!tasks.is_empty()).then_some(Hint::LeftRunning { tasks, needed }))
    }
}

/// The `autostart` entries that the task file has gained since `call` read it, dependants first.
fn added_entries(call: &Call) -> Vec<Name> {
    let now = call.workspace.declarations(&call.project);
    let added = now
        .tasks()
        .filter(|(name, spec)| spec.autostart && call.declarations().get(name).is_none());
    let mut names: Vec<_> = added.map(|(name, _)| name.clone()).collect();
    names.sort_by_cached_key(|name| Reverse(now.depth(name)));
    names
}

impl StackTask {
    pub fn name(&self) -> &Name {
        match &self.1 {
            Launched::Here(here) => &here.record.name,
            Launched::OnHost(name, _) => name,
        }
    }

    /// Its project, unless that is the caller's own.
    pub fn other_project(&self) -> Option<String> {
        let Call { project, own_project, .. } = &self.0;
        (project != own_project).then(|| project.to_string_lossy().into_owned())
    }

    /// Whether it was not alive before.
    pub fn is_started(&self) -> bool {
        let status = match &self.1 {
            Launched::Here(here) => here.status,
            Launched::OnHost(_, ensured) => ensured.status,
        };
        matches!(status, EnsureStatus::Started | EnsureStatus::Failed)
    }

    /// What `task_ensure` would answer.
    pub async fn verdict(
        self,
        progress: watch::Sender<String>,
        deadline: Instant,
    ) -> Result<Ensured> {
        let Self(mut call, launched) = self;
        call.caller.progress = Some(progress);
        let call = &call;
        match launched {
            Launched::Here(here) => local::verdict(call, *here, deadline).await,
            Launched::OnHost(_, ensured) => verdict_from_host(call, *ensured, deadline).await,
        }
    }
}

/// Waits for a verdict by polling with `task_wait`, since a second ensure would restart a task that
/// has just failed.
async fn verdict_from_host(
    call: &Call,
    mut ensured: Ensured,
    deadline: Instant,
) -> Result<Ensured> {
    let is_job = ensured.task.kind == Kind::Job;
    while ensured.task.alive
        && (is_job
            || ensured.task.waiting_for.is_some()
            || matches!(ensured.task.state, State::Starting | State::Stopping))
        && Instant::now() < deadline
    {
        let wait = Wait {
            until: Some(if is_job { Until::Exit } else { Until::Ready }),
            wait_secs: Some(HOST_POLL.min(deadline - Instant::now()).as_secs_f64()),
            ..Wait::new(&ensured.task.name)
        };
        let waited = perform(call, wait).await?;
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
