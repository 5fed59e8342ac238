//! Makes tasks be what they are meant to be, dependencies first, without waiting for any.
//!
//! A task's turn is held while its dependencies are converged, so that concurrent callers agree
//! on whether it had to be started, and its jobs run once. Turns are therefore always taken from
//! dependant to dependency, which cannot deadlock.

use std::{pin::Pin, time::Duration};

use indexmap::IndexMap;
use tokio::time::{Instant, sleep};

use super::{Call, EnsureStatus, admit, definition::Wanted, halt, login_path};
use crate::{
    error::{Error, ErrorCode, Result},
    keeper::{self, Environment, Launch, Need, Orders, Patron, Request},
    store::{Ending, Origin, Record, Slot, Turn},
    task::{Kind, Name, Overlay, Spec, State},
};

/// A keeper that is just ending or beginning is neither there nor gone for a moment.
const HANDOVER: Duration = Duration::from_secs(10);

/// What is asked of one task.
pub enum Wish {
    Ensure {
        given: Overlay,
        force: bool,
    },
    /// Start this job, unless it is running.
    Job(Box<Spec>),
    Dependency,
    /// Apply the task file to the task if it is live.
    Reload,
}

impl Wish {
    /// What an ensure asks that gives nothing but the name.
    pub fn as_declared() -> Self {
        Self::Ensure { given: Overlay::default(), force: false }
    }
}

/// A task that is on its way.
#[derive(Clone)]
pub struct Converged {
    pub slot: Slot,
    pub record: Record,
    pub status: EnsureStatus,
    pub changed: Vec<String>,
    /// How the run before ended, if the task was dead.
    pub previous: Option<Ending>,
}

/// One pass over a project's tasks, which converges each at most once.
pub struct Convergence<'a> {
    call: &'a Call,
    /// In the order in which they were converged: dependencies first.
    pub done: IndexMap<Name, Converged>,
}

impl<'a> Convergence<'a> {
    pub fn new(call: &'a Call) -> Self {
        Self { call, done: IndexMap::new() }
    }

    pub async fn converge(&mut self, name: &Name, wish: &Wish) -> Result<Converged> {
        if let Some(done) = self.done.get(name) {
            return Ok(done.clone());
        }
        let turn = self.call.slot_for_start(name).turn().await?;
        self.converge_in(turn, name, wish).await
    }

    pub async fn converge_in(&mut self, turn: Turn, name: &Name, wish: &Wish) -> Result<Converged> {
        let deadline = Instant::now() + HANDOVER;
        while Instant::now() < deadline {
            if let Some(converged) = self.attempt(&turn, name, wish).await? {
                self.done.insert(name.clone(), converged.clone());
                return Ok(converged);
            }
            sleep(Duration::from_millis(2)).await;
            turn.slot().resume_keeper();
        }
        Err(Error::internal(format!(
            "the keeper of {name} neither answers nor ends; task_status may show why"
        )))
    }

    /// `None` if a keeper came or went meanwhile.
    async fn attempt(
        &mut self,
        turn: &Turn,
        name: &Name,
        wish: &Wish,
    ) -> Result<Option<Converged>> {
        let slot = turn.slot();
        let last = match turn.settle() {
            Err(_) => keeper::current(slot).await?,
            settled => settled?,
        };
        if last.is_none() && matches!(wish, Wish::Reload) {
            return Err(Error::new(ErrorCode::NotFound, format!("{name} was purged meanwhile")));
        }
        let wanted = self.wanted(name, last.as_ref(), wish)?;
        let (status, changed) = match (&last, wish) {
            (Some(last), Wish::Reload) if !last.takes_reload() => {
                return Ok(Some(Converged::untouched(slot, last.clone())));
            }
            (Some(last), _) if last.is_lasting() || matches!(wish, Wish::Reload) => {
                let changed = wanted.changes_from(&last.definition);
                let is_forced = matches!(wish, Wish::Ensure { force: true, .. });
                if changed.is_empty() && !is_forced {
                    return self.keep(slot, last, wanted, wish).await;
                }
                if matches!(wish, Wish::Job(_)) {
                    return Err(Error::invalid(format!(
                        "{name} is running with another {}; stop it first, or choose another name",
                        changed.join(" and ")
                    )));
                }
                (EnsureStatus::Restarted, changed)
            }
            _ => (EnsureStatus::Started, Vec::new()),
        };
        let record = self.start(turn, name, last.as_ref(), wanted, wish, &changed).await?;
        let previous = last
            .as_ref()
            .filter(|_| status == EnsureStatus::Started)
            .and_then(|it| it.ending(it.run).cloned());
        if let (Some(previous), Some(last), Some(_), Wish::Ensure { .. } | Wish::Job(_)) =
            (&previous, &last, &record, wish)
            && previous.end.state != State::Stopped
        {
            self.call.observe(slot, last, previous.run);
        }
        Ok(record.map(|record| Converged { slot: slot.clone(), record, status, changed, previous }))
    }

    fn wanted(&self, name: &Name, last: Option<&Record>, wish: &Wish) -> Result<Wanted> {
        let wanted = match wish {
            Wish::Job(spec) => Wanted::inline((**spec).clone())?,
            Wish::Ensure { given, .. } => Wanted::resolve(self.call, name, last, given)?,
            Wish::Dependency | Wish::Reload => {
                Wanted::resolve(self.call, name, last, &Overlay::default())?
            }
        };
        match &wanted.definition.spec.host {
            Some(host) => Err(Error::invalid(format!(
                "{name} is declared for the host {host}; stop it here, then ensure it again"
            ))),
            None => Ok(wanted),
        }
    }

    /// Leaves the process alone, and applies what needs no restart.
    async fn keep(
        &mut self,
        slot: &Slot,
        last: &Record,
        wanted: Wanted,
        wish: &Wish,
    ) -> Result<Option<Converged>> {
        if !matches!(wish, Wish::Reload) {
            self.keep_services_up(&wanted.definition.spec).await?;
        }
        if wanted.definition == last.definition {
            self.call.touch(slot, last).await;
            return Ok(Some(Converged::untouched(slot, last.clone())));
        }
        self.call.policy()?.permit_commands(&wanted.definition.spec)?;
        let request =
            Request::Update { orders: Box::new(self.orders(wanted, last.port, Vec::new())?) };
        let record = keeper::ask(slot, &request).await?.into_record()?;
        let is_as_it_was = |record: &Record| matches!(wish, Wish::Reload) || record.is_lasting();
        Ok(record.filter(is_as_it_was).map(|record| Converged::untouched(slot, record)))
    }

    /// Begins a run, through the task's keeper if it has one.
    async fn start(
        &mut self,
        turn: &Turn,
        name: &Name,
        last: Option<&Record>,
        wanted: Wanted,
        wish: &Wish,
        changed: &[String],
    ) -> Result<Option<Record>> {
        let (call, slot) = (self.call, turn.slot());
        let kept = last.filter(|record| record.state.is_kept());
        if kept.is_none() && slot.has_keeper()? {
            return Ok(None);
        }
        admit::check(call, &wanted.definition)?;
        if let Some(lost) = last.filter(|record| record.state == State::Lost) {
            halt::clear_survivors(lost, None).await?;
        }
        let spec = &wanted.definition.spec;
        let (port, log) = admit::admit(call, turn, spec, last).await?;
        let needs = self.bring_up_dependencies(spec).await?;
        let patron = match wish {
            Wish::Reload => None,
            _ => Some(self.patron(spec, wish).await),
        };
        let orders = self.orders(wanted, port, needs)?;
        match (kept, patron) {
            (None, Some(patron)) => {
                let project = last.map_or(&call.project, |last| &last.project).clone();
                let after_run = last.map(|record| record.run);
                let launch = Launch {
                    slot: slot.clone(),
                    name: name.clone(),
                    project,
                    log,
                    after_run,
                    orders,
                    patron,
                };
                keeper::launch(&launch, turn).await
            }
            (_, patron) => {
                let reason = match changed {
                    [] => "restarted on request".into(),
                    changed => format!("restarted for a change of {}", changed.join(", ")),
                };
                let request = Request::Restart { reason, orders: Box::new(orders), patron };
                keeper::ask(slot, &request).await?.into_record()
            }
        }
    }

    async fn bring_up_dependencies(&mut self, spec: &Spec) -> Result<Vec<Need>> {
        let mut needs = Vec::new();
        for name in &spec.depends_on {
            let run = self.converge_dependency(name).await?.record.coming_run();
            needs.push(Need { name: name.clone(), run });
        }
        Ok(needs)
    }

    /// For a task that is running: its jobs have done their work, but its services must be up.
    async fn keep_services_up(&mut self, spec: &Spec) -> Result<()> {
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
        Box::pin(self.converge(name, &Wish::Dependency))
    }

    async fn patron(&self, spec: &Spec, wish: &Wish) -> Patron {
        let more_path = login_path::needed_for(spec, &self.call.project).await;
        let origin =
            Origin { is_dependency: matches!(wish, Wish::Dependency), ..self.call.origin() };
        Patron { origin, environment: Environment::inherit(&more_path) }
    }

    fn orders(&self, wanted: Wanted, port: Option<u16>, needs: Vec<Need>) -> Result<Orders> {
        let Wanted { definition, env_files } = wanted;
        let policy = self.call.policy()?;
        Ok(Orders {
            port,
            env_files,
            needs,
            upstream: self.call.declarations().upstream(&definition.spec),
            log_limit: definition.spec.log_limit.unwrap_or(u64::MAX).min(policy.limits.log_limit),
            retention: policy.retention(),
            definition,
        })
    }
}

impl Converged {
    fn untouched(slot: &Slot, record: Record) -> Self {
        let status = EnsureStatus::AlreadyRunning;
        Self { slot: slot.clone(), record, status, changed: Vec::new(), previous: None }
    }
}
