//! Feeds events to the lifecycle, carries out its effects, and publishes the record.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    io,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{
    sync::Notify,
    task::{JoinSet, spawn_local},
    time::sleep,
};

use super::{
    cpu::CpuReadings,
    lifecycle::{Effect, Event, Leftovers, Lifecycle, Occasion},
    live_task::LiveTask,
    on_exit, prepare,
    process::{self, Daemon, Life, Reaper, Run},
    protocol::{Launch, Reply, RunConfig, Starter},
    queue,
    readiness::{self, DeclaredPort, Monitor},
};
use crate::{
    error::{Error, Result},
    os::{self, SignalListener, files::FileId},
    store::{EventKind, PendingRestart, Record},
    task::{DependencyFault, End, Exit, Kind, Name, Reason, State, Timestamp},
};

/// How often to look whether a server's successor has begun to listen.
const SUCCESSOR_POLL: Duration = Duration::from_millis(100);

pub struct Keeper {
    pub task: Rc<LiveTask>,
    pub cpu: RefCell<CpuReadings>,
    /// Some run has got past `starting`.
    pub has_been_up: Cell<bool>,
    /// Fires when this process gets SIGTERM or SIGINT.
    pub told_to_end: Notify,
    reaper: Rc<Reaper>,
    lifecycle: RefCell<Lifecycle>,
    /// The run that has processes, if there is one.
    monitor: RefCell<Option<Rc<Monitor>>>,
    daemon: RefCell<Daemon>,
    /// Moves that run's input and output.
    transfer: RefCell<JoinSet<()>>,
    /// The work of the current phase. Replacing it cancels that work, so that no probe or timer
    /// can send an event to a later run.
    work: RefCell<JoinSet<()>>,
    exit_hooks: RefCell<JoinSet<()>>,
    /// A restart that waits for its needs while the run goes on, and that wait.
    pending_restart: RefCell<Option<(RestartOrder, JoinSet<()>)>>,
}

/// A restart that a caller or a reload has asked for.
pub struct RestartOrder {
    pub reason: Reason,
    pub config: RunConfig,
    /// Without one, the task keeps its environment.
    pub starter: Option<Starter>,
}

impl Keeper {
    /// Begins the first run. Fails if its status cannot be written.
    pub fn start(launch: Launch, previous: Option<Record>, alive: FileId) -> Result<Rc<Self>> {
        let keeper = Rc::new(Self {
            task: Rc::new(LiveTask::new(launch, previous, alive)),
            cpu: RefCell::new(CpuReadings::new()),
            has_been_up: Cell::default(),
            told_to_end: Notify::new(),
            reaper: Rc::default(),
            lifecycle: RefCell::new(Lifecycle::new()),
            monitor: RefCell::default(),
            daemon: RefCell::default(),
            transfer: RefCell::default(),
            work: RefCell::default(),
            exit_hooks: RefCell::default(),
            pending_restart: RefCell::default(),
        });
        keeper.listen_for_signals().map_err(|cause| Error::io("listen for signals", &cause))?;
        let prepared = keeper.begin_run(Occasion::Requested);
        keeper.task.save()?;
        prepared.into_iter().for_each(|event| keeper.handle(event));
        Ok(keeper)
    }

    /// The one way in which the task's state changes.
    pub fn handle(self: &Rc<Self>, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            let effects =
                self.lifecycle.borrow_mut().step(event, &self.task.spec(), Instant::now());
            self.task.change(|record| {
                let lifecycle = self.lifecycle.borrow();
                (record.state, record.reason) = lifecycle.shown();
                (record.leaving, record.restarting) =
                    (lifecycle.is_leaving(), lifecycle.is_restarting());
            });
            let closes_run = matches!(effects.first(), Some(Effect::CloseRun(_)));
            for effect in effects {
                self.work.take();
                let pauses = matches!(effect, Effect::Pause(_));
                events.extend(self.carry_out(effect));
                if closes_run && pauses {
                    self.announce_end();
                }
            }
            // Once the run is ending, a pending restart has nothing left to keep up.
            if !self.is_up()
                && let Some(order) = self.take_pending_restart()
                && !self.lifecycle.borrow().is_leaving()
            {
                events.push_back(self.accept(order));
            }
        }
        self.task.publish();
    }

    pub fn restart(self: &Rc<Self>, order: RestartOrder) {
        let order = self.supersede_pending_restart(order);
        self.handle(self.accept(order));
    }

    /// Leaves the run up until the needs of the next are met, so that a failed job costs nothing.
    pub fn restart_after_needs(self: &Rc<Self>, order: RestartOrder) {
        if !self.is_up() {
            return self.restart(order);
        }
        let order = self.supersede_pending_restart(order);
        let (keeper, needs) = (self.clone(), order.config.needs.clone());
        let (definition, waiting_for) = (order.config.definition.clone(), prepare::names(&needs));
        self.task.change(|record| {
            record.pending_restart = Some(Box::new(PendingRestart { definition, waiting_for }));
        });
        let mut wait = JoinSet::new();
        wait.spawn_local(async move {
            let outcome = prepare::await_needs(&keeper.task, needs, |record, names| {
                record.pending_restart.iter_mut().for_each(|it| it.waiting_for = names.into());
            });
            keeper.decide_pending_restart(outcome.await);
        });
        self.pending_restart.replace(Some((order, wait)));
        self.task.publish();
    }

    fn decide_pending_restart(self: &Rc<Self>, needs: Result<(), (Name, DependencyFault)>) {
        let Some(order) = self.take_pending_restart() else { return };
        // A caller hears the outcome in its answer, and a reload has no caller.
        let is_reload = order.starter.is_none();
        let note = match needs {
            Ok(()) => {
                let note = match &order.reason {
                    Reason::DefinitionChanged(keys) => {
                        format!("was restarted: its {} changed", keys.join(", "))
                    }
                    reason => format!("was {reason}"),
                };
                self.restart(order);
                note
            }
            Err((name, fault)) => {
                self.task.change(|record| record.restart_blocked_by = Some(name.clone()));
                self.task.publish();
                let cause = Reason::DependencyFailed { name, fault };
                format!("was not restarted and is still up: {cause}")
            }
        };
        if is_reload {
            self.task.note(note);
        }
    }

    fn take_pending_restart(&self) -> Option<RestartOrder> {
        self.task
            .change(|record| (record.pending_restart, record.restart_blocked_by) = (None, None));
        self.pending_restart.take().map(|(order, _wait)| order)
    }

    fn supersede_pending_restart(&self, order: RestartOrder) -> RestartOrder {
        let earlier = self.take_pending_restart().and_then(|it| it.starter);
        RestartOrder { starter: order.starter.or(earlier), ..order }
    }

    /// Takes over what the next run is to be, and returns the event that leads to it.
    fn accept(&self, RestartOrder { reason, config, starter }: RestartOrder) -> Event {
        starter.into_iter().for_each(|starter| self.task.set_starter(starter));
        self.task.set_config(config);
        Event::Restart { reason, occasion: Occasion::Requested }
    }

    /// Handles what a readiness or health check has found.
    fn handle_finding(self: &Rc<Self>, event: Event) {
        self.handle(event);
        self.has_been_up.update(|was| was || self.task.record().state != State::Starting);
        let has_new_ports = self.daemon.borrow_mut().note_verdict(&self.task.record());
        if has_new_ports {
            self.check_daemon();
        }
    }

    /// Ends the run of a service whose command has exited, once the service is gone too.
    pub fn check_daemon(self: &Rc<Self>) {
        let Some(monitor) = self.monitor().filter(|_| self.lifecycle.borrow().is_daemon()) else {
            return;
        };
        let life = self.daemon.borrow_mut().life(&monitor.run);
        match life {
            Life::Alive => {}
            Life::Ended => {
                // A zombie is no member, so its status may not be collected yet.
                self.note_daemon_exits(&self.reaper.reap());
                let exit = self.daemon.borrow().exit();
                self.handle(Event::DaemonEnded(exit));
            }
            Life::AwaitingSuccessor => {
                let keeper = self.clone();
                self.begin_work(async move {
                    sleep(SUCCESSOR_POLL).await;
                    keeper.check_daemon();
                });
            }
        }
    }

    pub fn monitor(&self) -> Option<Rc<Monitor>> {
        self.monitor.borrow().clone()
    }

    pub fn is_up(&self) -> bool {
        self.lifecycle.borrow().is_up()
    }

    pub fn is_over(&self) -> bool {
        self.lifecycle.borrow().is_over()
    }

    pub fn reply(&self) -> Reply {
        let record =
            Box::new(Record { log_end: self.task.log_end(), ..self.task.record().clone() });
        Reply::Done { record, unread_input: self.monitor().map_or(0, |it| it.run.input.unread()) }
    }

    /// Returns once the task is over, and that is on disk or the state folder is gone.
    pub async fn until_over(&self) {
        let task = &self.task;
        task.until(|| self.is_over()).await;
        while task.is_unsaved() && !task.is_state_removed() && task.save().is_err() {
            sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn await_exit_hooks(&self) {
        self.exit_hooks.take().join_all().await;
    }

    /// This must come before the first child is started.
    fn listen_for_signals(self: &Rc<Self>) -> io::Result<()> {
        let (mut exits, mut termination) =
            (SignalListener::child_exits()?, SignalListener::termination()?);
        let keeper = self.clone();
        spawn_local(async move {
            loop {
                tokio::select! {
                    Some(()) = exits.next() => keeper.reap(),
                    Some(()) = termination.next() => keeper.end_on_signal(),
                    else => return,
                }
            }
        });
        Ok(())
    }

    fn end_on_signal(self: &Rc<Self>) {
        let reason = self.task.reason_to_leave().unwrap_or(Reason::KeeperSignalled);
        // This is on disk before the stop is done, since SIGKILL may follow.
        self.task.change(|record| {
            record.interrupted |= record.is_wanted() && reason == Reason::KeeperSignalled;
        });
        self.handle(Event::Stop { reason, signal: None });
        self.told_to_end.notify_one();
    }

    fn reap(self: &Rc<Self>) {
        let reaped = self.reaper.reap();
        let Some(monitor) = self.monitor().filter(|_| !reaped.is_empty()) else { return };
        let run = &monitor.run;
        if let Some(exit) = run.take_exit(&reaped) {
            let may_go_on = self.is_up() && exit.is_success() && run.spec.kind == Kind::Service;
            let left =
                if may_go_on { self.daemon.borrow_mut().leftovers(run) } else { Leftovers::None };
            self.handle(Event::Exited(exit, left));
        } else if self.lifecycle.borrow().is_daemon() {
            self.note_daemon_exits(&reaped);
        }
        self.check_daemon();
    }

    fn note_daemon_exits(&self, reaped: &[(u32, Exit)]) {
        let own = reaped.iter().filter(|(pid, _)| !self.task.ownership.borrow().has_released(*pid));
        own.for_each(|&(pid, exit)| self.daemon.borrow_mut().note_exit(pid, exit));
    }

    /// Returns the event that follows at once, if one does.
    fn carry_out(self: &Rc<Self>, effect: Effect) -> Option<Event> {
        let keeper = self.clone();
        match effect {
            Effect::BeginRun(occasion) => {
                let prepared = self.begin_run(occasion);
                // The marker is on disk before any process has it, in case this keeper is killed.
                self.task.publish();
                return prepared;
            }
            Effect::Spawn => return Some(self.spawn()),
            Effect::Monitor => {
                let (monitor, report) =
                    (self.monitor()?, move |event| keeper.handle_finding(event));
                self.begin_work(readiness::observe(monitor.clone(), report.clone()));
                self.begin_work(readiness::guard(monitor, report));
            }
            Effect::Sweep(manner) => {
                let monitor = self.monitor()?;
                let mut service = self.daemon.borrow().servers().to_vec();
                service
                    .extend(monitor.run.process.iter().chain(&self.task.record().adopted).cloned());
                self.begin_work(async move {
                    let swept = process::sweep(&keeper.task, &monitor.run, manner, &service).await;
                    // A zombie is no member, so the command's status may not be collected yet.
                    keeper.reap();
                    keeper.handle(swept);
                });
            }
            Effect::CloseRun(end) => self.close_run(end),
            Effect::Pause(delay) => {
                self.task
                    .change(|record| record.restart_at = delay.map(|it| Timestamp::now().plus(it)));
                let delay = delay?;
                self.begin_work(async move {
                    sleep(delay).await;
                    keeper.handle(Event::BackoffElapsed);
                });
            }
        }
        None
    }

    fn begin_run(self: &Rc<Self>, occasion: Occasion) -> Option<Event> {
        let task = &self.task;
        let log_start = task.log.borrow_mut().begin_run();
        let port = task.config().port;
        task.change(|record| {
            record.run += 1;
            record.restarts = if occasion == Occasion::Requested { 0 } else { record.restarts + 1 };
            record.marker = format!("{:016x}", os::random());
            (record.started_at, record.log_start) = (Timestamp::now(), log_start);
            (record.port, record.process, record.restart_at) = (port, None, None);
            record.adopted.clear();
            record.interrupted = false;
        });
        task.idle.note_activity();
        let needs = task.take_needs();
        let waiting_for = prepare::describe(task, &needs);
        if waiting_for.is_some() {
            task.change(|record| record.waiting_for = waiting_for);
        // The job joins its queue before its caller is answered, so jobs run in the order of the calls.
        } else if queue::enter_at_once(task) && prepare::taken_port(task).is_none() {
            return Some(Event::Prepared);
        }
        let keeper = self.clone();
        self.begin_work(async move {
            keeper.handle(prepare::prepare(&keeper.task, &keeper.reaper, needs).await)
        });
        None
    }

    fn spawn(&self) -> Event {
        self.cpu.replace(CpuReadings::new());
        let declared_port = self.task.record().port.map(DeclaredPort::new);
        let run = match Run::spawn(self.task.clone(), self.reaper.clone()) {
            Ok(run) => run,
            Err(reason) => return Event::CannotStart(End::because(State::Failed, reason)),
        };
        let given = |name: &Name| Some((name.clone(), run.variables.port_of(name)?));
        let upstream_ports = {
            let config = self.task.config();
            config.upstream.iter().chain(&config.task_ports.named).filter_map(given).collect()
        };
        self.task.change(|record| {
            record.upstream_ports = upstream_ports;
            record.process = run.process.clone();
            record.answers_queries = run.spec.pty;
            (record.started_at, record.waiting_for) = (Timestamp::now(), None);
        });
        // If this fails, the next job still finds the processes by their marker.
        let _ = queue::note_run(&self.task);
        self.daemon.take();
        let monitor = Rc::new(Monitor::new(self.task.clone(), run, declared_port));
        self.monitor.replace(Some(monitor.clone()));
        self.transfer.borrow_mut().spawn_local(async move {
            // A task's own URL may need a token, so readiness reads the output as it was printed.
            monitor.run.transfer(|stream, chunk| monitor.scan_output(stream, chunk)).await;
        });
        Event::Spawned
    }

    fn close_run(&self, end: End) {
        let task = &self.task;
        self.transfer.take();
        queue::leave(task);
        if let Some(monitor) = self.monitor.take() {
            monitor.run.drain();
            task.note_once_outcome(end.state);
        }
        let (log_end, last_lines) = (task.log_end(), task.log.borrow().last_lines());
        task.change(|record| {
            (record.log_end, record.url) = (log_end, None);
            (record.waiting_for, record.owes_answer) = (None, false);
            (record.ports, record.listeners) = Default::default();
            record.close_run(end, Some(Timestamp::now()), last_lines);
        });
        let mut hooks = self.exit_hooks.borrow_mut();
        while hooks.try_join_next().is_some() {}
        hooks.spawn_local(on_exit::run(task.clone(), self.reaper.clone(), task.record().clone()));
    }

    /// The status is written first, so that a reader of the event finds the same end there.
    fn announce_end(&self) {
        self.task.publish();
        let record = self.task.record();
        if on_exit::is_worth_announcing(&record) {
            self.task.record_event(&record, EventKind::ended(&record));
        }
    }

    fn begin_work(&self, work: impl Future<Output = ()> + 'static) {
        self.work.borrow_mut().spawn_local(work);
    }
}
