//! Starts, restarts or keeps tasks so that they match their definitions, dependencies first. It
//! waits for no verdict.
//!
//! A task's lock is held while its dependencies are converged, so that concurrent callers agree
//! on whether it had to be started, and its jobs run once. Locks are therefore always taken from
//! dependant to dependency, which cannot deadlock.

use std::{pin::Pin, time::Duration};

use indexmap::IndexMap;
use tokio::time::{Instant, sleep};

use super::{
    admit,
    run_config::{dependencies_to_start, run_config},
    task_ports::PortLookup,
    terminal_path,
};
use crate::{
    api::{EnsureStatus, Status, Stop, Wait},
    config,
    context::{Call, Desired, RunEnd, is_done_once, other_owner, require_same_definition},
    error::{Error, ErrorCode, Result},
    keeper::{self, Dependency, Environment, Launch, Request, RunConfig, Starter},
    store::{Definition, EndedRun, Origin, Record, TaskDir, TaskLock},
    task::{Kind, Name, Overlay, Port, Reason, Spec, State},
};

/// How long to retry while a keeper is starting or leaving, and so can be neither asked nor replaced.
const KEEPER_CHANGE_TIMEOUT: Duration = Duration::from_secs(10);

/// What is asked of one task.
pub enum Intent {
    Ensure {
        given: Overlay,
        force: bool,
    },
    /// Start this job, unless it is running.
    Job(Box<Definition>),
    Dependency,
    /// Apply the task file to the task if it is live.
    Reload,
    /// Start this service if it is still down after an interruption.
    Resume,
}

impl Intent {
    /// What an ensure asks that gives nothing but the name.
    pub fn as_declared() -> Self {
        Self::Ensure { given: Overlay::default(), force: false }
    }
}

/// A task that has been started or found running. It may have no verdict yet.
#[derive(Clone)]
pub struct Converged {
    pub dir: TaskDir,
    pub record: Record,
    pub status: EnsureStatus,
    pub changed: Vec<String>,
    /// How the run before ended, if the task was dead.
    pub previous: Option<EndedRun>,
    /// `record` is from after a check of its listeners that this call asked for.
    pub is_checked: bool,
}

/// One pass over a project's tasks, which converges each at most once.
pub struct Convergence<'a> {
    call: &'a Call,
    ports: PortLookup,
    /// In the order in which they were converged: dependencies first.
    pub done: IndexMap<Name, Converged>,
    /// Only the tasks that are named are converged.
    pub skips_dependencies: bool,
}

impl<'a> Convergence<'a> {
    pub fn new(call: &'a Call) -> Self {
        Self {
            call,
            ports: PortLookup::default(),
            done: IndexMap::new(),
            skips_dependencies: false,
        }
    }

    pub async fn converge(&mut self, name: &Name, intent: &Intent) -> Result<Converged> {
        if let Some(done) = self.done.get(name) {
            return Ok(done.clone());
        }
        let lock = self.call.task_dir_for_start(name).lock().await?;
        self.converge_locked(&lock, name, intent).await
    }

    /// [`Convergence::converge`], for a caller that holds the task's lock.
    pub async fn converge_locked(
        &mut self,
        lock: &TaskLock,
        name: &Name,
        intent: &Intent,
    ) -> Result<Converged> {
        let deadline = Instant::now() + KEEPER_CHANGE_TIMEOUT;
        while Instant::now() < deadline {
            if let Some(converged) = self.attempt(lock, name, intent).await? {
                self.done.insert(name.clone(), converged.clone());
                return Ok(converged);
            }
            sleep(Duration::from_millis(2)).await;
            lock.task_dir().resume_keeper();
        }
        Err(Error::internal(format!(
            "the keeper of {name} neither answers nor ends; {} may show why",
            self.call.tool::<Status>()
        )))
    }

    /// `None` if a keeper came or went meanwhile.
    async fn attempt(
        &mut self,
        lock: &TaskLock,
        name: &Name,
        intent: &Intent,
    ) -> Result<Option<Converged>> {
        let dir = lock.task_dir();
        let last = match lock.read_and_record_loss() {
            Err(_) => keeper::current(dir).await?,
            Ok(written) => keeper::unsaved_record(dir).await.or(written),
        };
        if last.is_none() && matches!(intent, Intent::Reload | Intent::Resume) {
            return Err(Error::new(ErrorCode::NotFound, format!("{name} was purged meanwhile")));
        }
        let desired = self.desired(name, last.as_ref(), intent)?;
        let (status, changed) = match (&last, intent) {
            (Some(last), Intent::Reload) if !last.is_reloadable() => {
                return Ok(Some(Converged::untouched(dir, last.clone())));
            }
            (Some(last), Intent::Resume) if !last.is_resumable() => {
                return Ok(Some(Converged::untouched(dir, last.clone())));
            }
            // Another call has run this `once` job since this one chose its dependencies.
            (Some(last), Intent::Dependency) if is_done_once(self.call, name) => {
                return Ok(Some(Converged::untouched(dir, last.clone())));
            }
            // Its folder was deleted, and the one that has the path now needs a run of its own.
            (Some(last), Intent::Ensure { .. } | Intent::Job(_) | Intent::Dependency)
                if last.is_project_gone() =>
            {
                (EnsureStatus::Started, Vec::new())
            }
            (Some(last), _)
                if last.is_reloadable()
                    && !matches!(intent, Intent::Ensure { force: true, .. })
                    && let Some(owner) = other_owner(self.call, last) =>
            {
                require_same_definition(self.call, last, &desired, &owner)?;
                self.keep_services_up(&desired.definition.spec, intent).await?;
                self.call.touch(dir, last).await;
                return Ok(Some(Converged::untouched(dir, last.clone())));
            }
            (Some(last), _) if last.stays_alive() || matches!(intent, Intent::Reload) => {
                let mut changed = desired.changes_from(&last.definition);
                // A reload has no environment to give a new keeper, so it leaves the task stale.
                if !matches!(intent, Intent::Reload) {
                    changed.extend(last.keeper_keys.missing_for(&desired.definition.spec));
                }
                let is_forced = matches!(intent, Intent::Ensure { force: true, .. });
                if last.pending_restart.is_some() {
                    if !is_forced && desired.definition == *last.intended_definition() {
                        return Ok(Some(Converged::untouched(dir, last.clone())));
                    }
                } else if changed.is_empty() && !is_forced {
                    return self.keep(dir, last, desired, intent).await;
                }
                if matches!(intent, Intent::Job(_)) {
                    return Err(Error::invalid(format!(
                        "{name} is running with another {}; stop it first, or choose another name",
                        changed.join(" and ")
                    )));
                }
                (EnsureStatus::Restarted, changed)
            }
            _ => (EnsureStatus::Started, Vec::new()),
        };
        let record = self.start(lock, name, last.as_ref(), desired, intent, &changed).await?;
        let previous = last
            .as_ref()
            .filter(|_| status == EnsureStatus::Started)
            .and_then(|it| it.ended_run(it.run).cloned());
        if let (Some(previous), Some(last), Some(_), Intent::Ensure { .. } | Intent::Job(_)) =
            (&previous, &last, &record, intent)
            && previous.end.state != State::Stopped
        {
            self.call.mark_output_read(RunEnd::of(dir, last, previous.run).as_ref());
        }
        Ok(record.map(|record| Converged {
            dir: dir.clone(),
            record,
            status,
            changed,
            previous,
            is_checked: false,
        }))
    }

    fn desired(&self, name: &Name, last: Option<&Record>, intent: &Intent) -> Result<Desired> {
        let desired = match intent {
            Intent::Job(job) => Desired::load((**job).clone(), self.call.declarations())?,
            // A declared job's overlay lasts one run, and this asks for another.
            Intent::Ensure { given, force: true } if self.is_declared_job(name) => {
                Desired::resolve(self.call, name, None, given)?
            }
            Intent::Ensure { given, .. } => Desired::resolve(self.call, name, last, given)?,
            Intent::Resume if self.is_declared_job(name) => {
                return Err(Error::invalid(format!(
                    "{name} is now declared as a job, and so is not resumed; stop it to end this message"
                )));
            }
            Intent::Dependency | Intent::Reload | Intent::Resume => {
                Desired::resolve(self.call, name, last, &Overlay::default())?
            }
        };
        // A run of one test must not pass for the suite, nor release the job's dependants.
        let asks_for_entry = match intent {
            Intent::Ensure { given, .. } => *given == Overlay::default(),
            _ => matches!(intent, Intent::Dependency),
        };
        if asks_for_entry
            && self.is_declared_job(name)
            && desired.definition.overlay.alters_commands()
        {
            return Err(Error::invalid(format!(
                "{name} is running with another command or env than the task file's; {} waits for \
                 that run, and {} ends it",
                self.call.tool::<Wait>(),
                self.call.tool::<Stop>()
            )));
        }
        match &desired.definition.spec.host {
            Some(host) => Err(Error::invalid(format!(
                "{name} is declared for the host {host}; stop it here, then ensure it again"
            ))),
            None => Ok(desired),
        }
    }

    fn is_declared_job(&self, name: &Name) -> bool {
        self.call.declarations().get(name).is_some_and(|spec| spec.kind == Kind::Job)
    }

    /// Leaves the process alone, and applies what needs no restart.
    async fn keep(
        &mut self,
        dir: &TaskDir,
        last: &Record,
        desired: Desired,
        intent: &Intent,
    ) -> Result<Option<Converged>> {
        self.keep_services_up(&desired.definition.spec, intent).await?;
        if desired.definition == last.definition {
            self.call.touch(dir, last).await;
            return Ok(Some(Converged::untouched(dir, last.clone())));
        }
        self.call.policy()?.permit_commands(&desired.definition.spec)?;
        let config = Box::new(RunConfig { port: last.port, ..run_config(self.call, desired)? });
        let request = Request::Update { config };
        let record = keeper::ask(dir, &request).await?.into_record()?;
        let is_as_it_was =
            |record: &Record| matches!(intent, Intent::Reload) || record.stays_alive();
        Ok(record.filter(is_as_it_was).map(|record| Converged::untouched(dir, record)))
    }

    /// Begins a run, through the task's keeper if it has one.
    async fn start(
        &mut self,
        lock: &TaskLock,
        name: &Name,
        last: Option<&Record>,
        mut desired: Desired,
        intent: &Intent,
        changed: &[String],
    ) -> Result<Option<Record>> {
        let (call, dir) = (self.call, lock.task_dir());
        let mut kept = last.filter(|record| record.state.is_active());
        if kept.is_none() && dir.has_keeper()? {
            return Ok(None);
        }
        admit::check(call, &desired.definition)?;
        let spec = &desired.definition.spec;
        call.declarations().read_pipes(spec, &mut desired.env_files).await?;
        call.declarations().check_task_variables(name, &desired.env_files)?;
        let can_keep_starter = |it: &Record| {
            !it.is_project_gone()
                && it.keeper_keys.missing_for(spec).is_empty()
                && other_owner(call, it).is_none()
        };
        let keeps_starter = matches!(intent, Intent::Reload)
            || (call.caller.is_passive && kept.is_some_and(can_keep_starter));
        let met = kept.filter(|_| keeps_starter).map(|it| met_demands(it, &desired, changed));
        config::check_demands(name, spec, &desired.env_files, &met.unwrap_or_default())?;
        let wanted = match last.and_then(|it| it.port) {
            Some(port) if keeps_variable_port(spec, intent, changed) => Some(Port::Fixed(port)),
            _ => config::wanted_port(name, spec, &desired.env_files)?,
        };
        let (port, log) = admit::admit(call, lock, spec, wanted, last).await?;
        let task_ports = self.ports.for_start(call, name, port, &desired).await?;
        let needs = self.bring_up_dependencies(spec).await?;
        let starter =
            if keeps_starter { None } else { Some(self.starter(name, spec, intent, last).await) };
        let config = RunConfig { port, needs, task_ports, ..run_config(call, desired)? };
        let reason = match changed {
            [] if last.is_some_and(Record::is_project_gone) => Reason::ProjectDeleted,
            [] => Reason::RestartRequested,
            changed => Reason::DefinitionChanged(changed.to_vec()),
        };
        // An older keeper would also expand variables by its own rules.
        let is_too_old = |record: &Record| starter.is_some() && record.keeper_keys.are_older();
        if let Some(record) = kept.take_if(|record| is_too_old(record)) {
            keeper::stop_keeper(dir, record, reason.clone(), None).await?;
        }
        match (kept, starter) {
            (None, Some(starter)) => {
                let project = last.map_or(&call.project, |last| &last.project).clone();
                let after_run = last.map(|record| record.run);
                let launch = Launch {
                    dir: dir.clone(),
                    name: name.clone(),
                    project,
                    log,
                    after_run,
                    config,
                    starter,
                };
                keeper::launch(&launch, lock).await
            }
            (_, starter) => {
                let is_job = |it: &Converged| it.record.spec().kind == Kind::Job;
                let needs_first = config.definition.spec.kind == Kind::Service
                    && reason != Reason::ProjectDeleted
                    && config.upstream.iter().filter_map(|it| self.done.get(it)).any(is_job);
                let config = Box::new(config);
                let starter = starter.map(Box::new);
                let request = Request::Restart { reason, config, starter, needs_first };
                keeper::ask(dir, &request).await?.into_record()
            }
        }
    }

    async fn bring_up_dependencies(&mut self, spec: &Spec) -> Result<Vec<Dependency>> {
        let mut names = if self.skips_dependencies {
            Vec::new()
        } else {
            dependencies_to_start(self.call, spec)
        };
        for name in &names {
            self.converge_dependency(name).await?;
        }
        // Tasks that were named together come up in order, also where those between them run on.
        let comes_first = |it: &Converged| {
            it.status == EnsureStatus::Restarted
                || (it.status == EnsureStatus::Started && self.skips_dependencies)
        };
        for name in self.call.declarations().upstream(spec) {
            if self.done.get(&name).is_some_and(comes_first) && !names.contains(&name) {
                names.push(name);
            }
        }
        let need =
            |name| Some(Dependency { run: self.done.get(&name)?.record.intended_run(), name });
        Ok(names.into_iter().filter_map(need).collect())
    }

    /// For a task that is running: its jobs have done their work, but its services must be up.
    async fn keep_services_up(&mut self, spec: &Spec, intent: &Intent) -> Result<()> {
        if matches!(intent, Intent::Reload) || self.skips_dependencies {
            return Ok(());
        }
        let declarations = self.call.declarations();
        for name in declarations.upstream(spec) {
            if declarations.get(&name).is_some_and(|spec| spec.kind == Kind::Service) {
                self.converge_dependency(&name).await?;
            }
        }
        Ok(())
    }

    /// Boxed, since it recurses.
    fn converge_dependency<'s>(
        &'s mut self,
        name: &'s Name,
    ) -> Pin<Box<dyn Future<Output = Result<Converged>> + Send + 's>> {
        Box::pin(self.converge(name, &Intent::Dependency))
    }

    async fn starter(
        &self,
        name: &Name,
        spec: &Spec,
        intent: &Intent,
        last: Option<&Record>,
    ) -> Starter {
        let path = terminal_path::inherited(self.call, name, &spec.cwd).await;
        let origin = match (intent, last) {
            (Intent::Resume, Some(last)) => {
                Origin { conversation: None, tool_use: None, wake: None, ..last.origin.clone() }
            }
            _ => {
                Origin { is_dependency: matches!(intent, Intent::Dependency), ..self.call.origin() }
            }
        };
        Starter { origin, environment: Environment::inherit(&path) }
    }
}

/// The variables that the start of `live` was checked for. Only its keeper has that environment.
fn met_demands<'a>(live: &'a Record, desired: &'a Desired, changed: &[String]) -> Vec<&'a str> {
    let has_same_files = !changed.iter().any(|field| field == "env_file");
    let of_files = desired.env_files.iter().flatten().filter(|_| has_same_files).map(|it| &it.1);
    config::demanded_variables(live.spec().env.values().chain(of_files)).collect()
}

/// A reload keeps the task's environment, from which the port may have come.
fn keeps_variable_port(spec: &Spec, intent: &Intent, changed: &[String]) -> bool {
    spec.port_template.is_some()
        && matches!(intent, Intent::Reload)
        && !changed.iter().any(|field| ["port", "env", "env_file"].contains(&field.as_str()))
}

impl Converged {
    fn untouched(dir: &TaskDir, record: Record) -> Self {
        let status = EnsureStatus::AlreadyRunning;
        Self {
            dir: dir.clone(),
            record,
            status,
            changed: Vec::new(),
            previous: None,
            is_checked: false,
        }
    }
}
