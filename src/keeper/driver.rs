//! Feeds events to the lifecycle, carries out its effects, and publishes the record.

use std::{
    cell::{Cell, Ref, RefCell},
    collections::VecDeque,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{sync::watch, task::JoinSet, time::sleep};

use super::{
    children::Children,
    environment::{Environment, Variables},
    farewell, health,
    idle::Idle,
    lifecycle::{Effect, Event, Leftovers, Lifecycle, Occasion},
    prepare,
    protocol::{Launch, Reply, RunConfig, Starter},
    readiness,
    run::Run,
    sweep,
};
use crate::{
    error::{Error, Result},
    logs::{Stream, Writer},
    os::{self, Process},
    store::{EventKind, Record, TaskDir},
    task::{End, Exit, Name, Reason, Spec, State, Timestamp},
};

pub struct Keeper {
    pub dir: TaskDir,
    pub children: Children,
    pub idle: Idle,
    /// Fires on every change of the record, and on output.
    pub changes: watch::Sender<()>,
    /// Fires when the definition is replaced.
    pub redefinitions: watch::Sender<()>,
    lifecycle: RefCell<Lifecycle>,
    record: RefCell<Record>,
    /// The record has changes that the status file lacks.
    is_unsaved: Cell<bool>,
    config: RefCell<RunConfig>,
    environment: RefCell<Environment>,
    log: RefCell<Writer>,
    run: RefCell<Option<Rc<Run>>>,
    /// The work of the current phase. Replacing it cancels that work, so that no probe or timer
    /// can speak for a later run.
    work: RefCell<JoinSet<()>>,
    farewells: RefCell<JoinSet<()>>,
}

impl Keeper {
    /// Begins the first run, unless not even its status can be written.
    pub fn start(launch: Launch, previous: Option<Record>) -> Result<Rc<Self>> {
        let Launch { dir, name, project, log, config, starter, .. } = launch;
        // A waiter must not find its revision in a namesake that was started after a purge.
        let first_revision = u64::from(log.id) << 20;
        let (run, written, revision, history) = previous
            .map(|last| (last.run, last.log_end, last.revision, last.history))
            .unwrap_or((0, 0, first_revision, Vec::new()));
        let writer = Writer::open(log.clone(), written, config.log_limit);
        let record = Record {
            run,
            keeper: Process::current(),
            log_start: written,
            log_end: written,
            revision,
            history,
            ..Record::new(name, project, log, config.definition.clone(), starter.origin)
        };
        let keeper = Rc::new(Self {
            dir,
            children: Children::default(),
            idle: Idle::new(),
            changes: watch::Sender::new(()),
            redefinitions: watch::Sender::new(()),
            lifecycle: RefCell::new(Lifecycle::new()),
            record: RefCell::new(record),
            is_unsaved: Cell::new(true),
            config: RefCell::new(config),
            environment: RefCell::new(starter.environment),
            log: RefCell::new(writer),
            run: RefCell::default(),
            work: RefCell::default(),
            farewells: RefCell::default(),
        });
        keeper.children.watch(&keeper).map_err(|cause| Error::io("listen for signals", &cause))?;
        let prepared = keeper.begin_run(Occasion::Ordered);
        keeper.save()?;
        prepared.into_iter().for_each(|event| keeper.handle(event));
        Ok(keeper)
    }

    /// The one way in which the task's state changes.
    pub fn handle(self: &Rc<Self>, event: Event) {
        self.apply(event);
        self.publish();
    }

    /// Like [`Keeper::handle`], with a change of the record that callers see at the same moment.
    pub fn handle_with(self: &Rc<Self>, event: Event, change: impl FnOnce(&mut Record)) {
        self.change(change);
        self.handle(event);
    }

    pub fn set_waiting_for(&self, what: String) {
        self.change(|record| record.waiting_for = Some(what));
        self.publish();
    }

    pub fn restart(self: &Rc<Self>, reason: Reason, config: RunConfig, starter: Option<Starter>) {
        if let Some(Starter { origin, environment }) = starter {
            self.change(|record| record.origin = origin);
            self.environment.replace(environment);
        }
        self.adopt(config);
        self.handle(Event::Restart { reason, occasion: Occasion::Ordered });
    }

    pub fn update(&self, mut config: RunConfig) {
        config.needs = self.config().needs.clone();
        self.adopt(config);
        self.publish();
    }

    /// Learns of every child that was reaped and was not a helper.
    pub fn on_reaped(self: &Rc<Self>, reaped: &[(u32, Exit)]) {
        let Some(run) = self.run() else { return };
        if let Some((_, exit)) = reaped.iter().find(|(pid, _)| run.is_command(*pid)) {
            run.note_command_reaped();
            let members = run.members(self);
            let leftovers = match members.iter().any(|it| it.session() != Some(run.pid)) {
                true => Leftovers::Detached,
                false if members.is_empty() => Leftovers::None,
                false => Leftovers::InItsSession,
            };
            self.handle(Event::Exited(*exit, leftovers));
        } else {
            self.notice_desertion(reaped.last().map(|(_, exit)| *exit));
        }
    }

    /// Ends the run of a daemon that has no process left.
    pub fn notice_desertion(self: &Rc<Self>, last_exit: Option<Exit>) {
        let is_daemon = self.lifecycle.borrow().is_daemon();
        if is_daemon && self.run().is_some_and(|run| run.members(self).is_empty()) {
            self.handle(Event::Deserted(last_exit));
        }
    }

    pub fn capture(&self, stream: Stream, bytes: &[u8]) {
        self.log.borrow_mut().append(stream, bytes);
        self.idle.note_activity();
        self.changes.send_replace(());
    }

    pub fn record(&self) -> Ref<'_, Record> {
        self.record.borrow()
    }

    pub fn spec(&self) -> Ref<'_, Spec> {
        Ref::map(self.record(), Record::spec)
    }

    pub fn config(&self) -> Ref<'_, RunConfig> {
        self.config.borrow()
    }

    pub fn run(&self) -> Option<Rc<Run>> {
        self.run.borrow().clone()
    }

    pub fn is_up(&self) -> bool {
        self.lifecycle.borrow().is_up()
    }

    pub fn is_over(&self) -> bool {
        self.lifecycle.borrow().is_over()
    }

    pub fn log_end(&self) -> u64 {
        self.log.borrow().end()
    }

    /// The environment that a run would get now.
    pub fn variables(&self) -> Variables {
        self.environment.borrow().for_task(&self.dir, &self.record(), &self.config())
    }

    pub fn reply(&self) -> Reply {
        let record = Box::new(Record { log_end: self.log_end(), ..self.record().clone() });
        Reply::Done { record, unread_input: self.run().map_or(0, |run| run.input.unread()) }
    }

    /// Writes the status file. Until that succeeds, upkeep tries again.
    pub fn save(&self) -> Result<()> {
        let log_end = self.log_end();
        self.record.borrow_mut().log_end = log_end;
        let saved = self.dir.write(&self.record());
        self.is_unsaved.set(saved.is_err());
        saved
    }

    pub fn is_unsaved(&self) -> bool {
        self.is_unsaved.get()
    }

    /// Returns once the task is over and that is on disk, or there is no longer a place for it.
    pub async fn until_over(&self) {
        let _ = self.changes.subscribe().wait_for(|()| self.is_over()).await;
        while self.is_unsaved() && !self.dir.is_removed() && self.save().is_err() {
            sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn finish_farewells(&self) {
        self.farewells.take().join_all().await;
    }

    fn apply(self: &Rc<Self>, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            let effects = self.lifecycle.borrow_mut().step(event, &self.spec(), Instant::now());
            self.change(|record| {
                let lifecycle = self.lifecycle.borrow();
                (record.state, record.reason) = lifecycle.shown();
                (record.leaving, record.restarting) =
                    (lifecycle.is_leaving(), lifecycle.is_restarting());
            });
            let closes_run = matches!(effects.first(), Some(Effect::CloseRun(_)));
            for effect in effects {
                self.work.take();
                let rests = matches!(effect, Effect::Rest(_));
                events.extend(self.carry_out(effect));
                if closes_run && rests {
                    self.announce_end();
                }
            }
        }
    }

    /// Returns the event that follows at once, if one does.
    fn carry_out(self: &Rc<Self>, effect: Effect) -> Option<Event> {
        match effect {
            Effect::BeginRun(occasion) => {
                let prepared = self.begin_run(occasion);
                // The marker is on disk before any process has it, in case this keeper is killed.
                self.publish();
                return prepared;
            }
            Effect::Spawn => return Some(self.spawn()),
            Effect::Attend => {
                let run = self.run()?;
                self.begin_work(readiness::observe(self.clone(), run.clone()));
                self.begin_work(health::guard(self.clone(), run));
            }
            Effect::Sweep(manner) => {
                self.begin_work(sweep::sweep(self.clone(), self.run()?, manner))
            }
            Effect::CloseRun(end) => self.close_run(end),
            Effect::Rest(delay) => {
                self.change(|record| record.restart_at = delay.map(|it| Timestamp::now().plus(it)));
                let (keeper, delay) = (self.clone(), delay?);
                self.begin_work(async move {
                    sleep(delay).await;
                    keeper.handle(Event::Rested);
                });
            }
        }
        None
    }

    fn begin_run(self: &Rc<Self>, occasion: Occasion) -> Option<Event> {
        let log_start = self.log.borrow_mut().begin_run();
        let port = self.config().port;
        self.change(|record| {
            record.run += 1;
            record.restarts = if occasion == Occasion::Ordered { 0 } else { record.restarts + 1 };
            record.marker = format!("{:016x}", os::random());
            (record.started_at, record.log_start) = (Timestamp::now(), log_start);
            (record.port, record.process, record.restart_at) = (port, None, None);
        });
        self.idle.note_activity();
        let needs = std::mem::take(&mut self.config.borrow_mut().needs);
        if needs.is_empty() && port.is_none_or(os::is_port_free) {
            return Some(Event::Prepared);
        }
        self.change(|record| record.waiting_for = prepare::describe(&needs));
        self.begin_work(prepare::prepare(self.clone(), needs));
        None
    }

    fn spawn(self: &Rc<Self>) -> Event {
        match Run::spawn(self) {
            Ok(run) => {
                let given = |name: &Name| Some((name.clone(), run.variables.port_of(name)?));
                let upstream_ports = self.config().upstream.iter().filter_map(given).collect();
                self.change(|record| {
                    record.upstream_ports = upstream_ports;
                    record.process = Process::of(run.pid);
                    (record.started_at, record.waiting_for) = (Timestamp::now(), None);
                });
                self.run.replace(Some(run));
                Event::Spawned
            }
            Err(reason) => Event::CannotStart(End::because(State::Failed, reason)),
        }
    }

    fn close_run(self: &Rc<Self>, end: End) {
        if let Some(run) = self.run.take() {
            run.drain(self);
        }
        let (log_end, last_lines) = (self.log_end(), self.log.borrow().last_lines());
        self.change(|record| {
            (record.log_end, record.url) = (log_end, None);
            (record.waiting_for, record.owes_answer) = (None, false);
            record.ports.clear();
            record.close_run(end, Some(Timestamp::now()), last_lines);
        });
        let mut farewells = self.farewells.borrow_mut();
        while farewells.try_join_next().is_some() {}
        farewells.spawn_local(farewell::bid(self.clone(), self.record().clone()));
    }

    /// The status comes first, so that whoever reads the news finds it true.
    fn announce_end(&self) {
        self.publish();
        if farewell::is_news(&self.record()) {
            self.dir.record_event(&self.record(), EventKind::ended(&self.record()));
        }
    }

    fn adopt(&self, config: RunConfig) {
        self.change(|record| record.definition = config.definition.clone());
        self.log.borrow_mut().set_limit(config.log_limit);
        self.config.replace(config);
        self.redefinitions.send_replace(());
        self.dir.set_space_aside(&self.record());
    }

    fn begin_work(&self, work: impl Future<Output = ()> + 'static) {
        self.work.borrow_mut().spawn_local(work);
    }

    fn change(&self, change: impl FnOnce(&mut Record)) {
        let mut record = self.record.borrow_mut();
        let before = record.clone();
        change(&mut record);
        if *record != before {
            record.revision += 1;
            self.is_unsaved.set(true);
        }
    }

    fn publish(&self) {
        if self.is_unsaved() {
            let _ = self.save();
            self.changes.send_replace(());
        }
    }
}
