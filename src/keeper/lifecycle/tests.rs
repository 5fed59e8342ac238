//! The lifecycle in virtual time, against a model of the driver that carries out its effects.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

/// What the driver has under way, and so which of its own events can come next.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Work {
    Preparing,
    Monitoring,
    Sweeping,
    Backoff(Option<Duration>),
}

struct Model {
    lifecycle: Lifecycle,
    spec: Spec,
    now: Instant,
    work: Work,
    begun: usize,
    has_tree: bool,
    /// The status of the current run's command, once it has been reaped.
    reaped: Option<Exit>,
    ends: Vec<End>,
}

impl Model {
    fn new(spec: Spec) -> Self {
        let (lifecycle, now) = (Lifecycle::new(), Instant::now());
        Self {
            lifecycle,
            spec,
            now,
            work: Work::Preparing,
            begun: 1,
            has_tree: false,
            reaped: None,
            ends: Vec::new(),
        }
    }

    fn with_policy(restart: Restart, max_restarts: u32) -> Self {
        Self::new(Spec { restart, max_restarts, ..Spec::default() })
    }

    fn can_happen(&self, event: &Event) -> bool {
        match event {
            Event::Stop { .. } | Event::Restart { .. } => true,
            Event::Prepared | Event::CannotStart(_) => self.work == Work::Preparing,
            Event::Judged(_) | Event::Checked(_) | Event::TimedOut | Event::OverLimit(_) => {
                self.work == Work::Monitoring
            }
            Event::Exited(..) => self.has_tree && self.reaped.is_none(),
            Event::DaemonEnded(_) => self.lifecycle.is_daemon(),
            Event::Swept(_) => self.work == Work::Sweeping && self.reaped.is_some(),
            Event::BackoffElapsed => matches!(self.work, Work::Backoff(Some(_))),
            Event::Spawned => false,
        }
    }

    /// Checks, as it goes, what must hold whatever the events.
    fn send(&mut self, event: Event) {
        match event {
            Event::Exited(exit, _) => self.reaped = Some(exit),
            Event::DaemonEnded(exit) => self.reaped = exit.or(Some(LAUNCHER)),
            Event::Swept(_) => self.has_tree = false,
            _ => {}
        }
        let was_daemon = self.lifecycle.is_daemon();
        for effect in self.lifecycle.step(event, &self.spec, self.now) {
            match effect {
                Effect::BeginRun(_) => {
                    assert_eq!(
                        self.ends.len(),
                        self.begun,
                        "a run began before the last had ended"
                    );
                    (self.work, self.begun) = (Work::Preparing, self.begun + 1);
                }
                Effect::Spawn => {
                    assert!(!self.has_tree, "two trees at once");
                    self.has_tree = true;
                    self.send(Event::Spawned);
                }
                Effect::Monitor => self.work = Work::Monitoring,
                Effect::Sweep(manner) => {
                    // The exit of a daemon's launcher says nothing of how a stop went.
                    if was_daemon && manner != Sweep::Leftovers {
                        self.reaped = Some(LAUNCHER);
                    }
                    self.work = Work::Sweeping;
                }
                Effect::CloseRun(end) => {
                    assert!(!self.has_tree, "an end was published before the sweep");
                    assert_eq!(
                        end.exit,
                        self.reaped.take().filter(|exit| *exit != LAUNCHER),
                        "a status was lost or invented"
                    );
                    assert!(end.state != State::Completed || end.exit == Some(Exit::Code(0)));
                    self.ends.push(end);
                }
                Effect::Pause(delay) => self.work = Work::Backoff(delay),
            }
        }
        let (state, _) = self.lifecycle.shown();
        assert_eq!(state.is_alive(), self.ends.len() < self.begun, "{state} is not the truth");
        assert_eq!(state.is_active(), !self.lifecycle.is_over());
    }

    /// Runs for `length`, exits with `code`, and gives the pause before the next run.
    fn live(&mut self, length: Duration, code: i32) -> Option<Duration> {
        if self.work != Work::Preparing {
            self.send(Event::BackoffElapsed);
        }
        self.send(Event::Prepared);
        self.now += length;
        self.send(Event::Exited(Exit::Code(code), Leftovers::None));
        self.send(swept());
        let Work::Backoff(delay) = self.work else { panic!("not in backoff: {:?}", self.work) };
        delay
    }
}

const LAUNCHER: Exit = Exit::Code(-1);

fn swept() -> Event {
    Event::Swept(Swept::default())
}

fn stop(signal: Option<Signal>) -> Event {
    Event::Stop { reason: Reason::StopRequested, signal }
}

fn sick() -> Reason {
    Reason::HealthCheckFailed {
        key: "health_command".into(),
        fault: "failed".into(),
        debugging: None,
    }
}

fn judged(state: State) -> Event {
    Event::Judged(Verdict { state, reason: None })
}

fn any_event() -> impl Strategy<Value = Event> {
    let exits = [Exit::Code(0), Exit::Code(1), Exit::Code(137), Exit::Signal(Signal::KILL)];
    let leftovers =
        [Leftovers::None, Leftovers::InItsSession, Leftovers::Detached, Leftovers::Server];
    let mut events = vec![Event::Prepared; 6];
    events.extend([
        swept(),
        swept(),
        swept(),
        Event::BackoffElapsed,
        Event::BackoffElapsed,
        Event::TimedOut,
        Event::OverLimit(Reason::MemoryLimit { used: 2, limit: 1 }),
    ]);
    events.extend([State::Starting, State::Ready, State::Running, State::Unhealthy].map(judged));
    events.extend(exits.iter().flat_map(|&exit| leftovers.map(|left| Event::Exited(exit, left))));
    events.extend([None, Some(Exit::Code(2))].map(Event::DaemonEnded));
    events.extend([Ok(()), Err(sick())].map(Event::Checked));
    events.extend([None, Some(Signal::KILL)].map(stop));
    events.extend(
        [Occasion::Requested, Occasion::Automatic]
            .map(|occasion| Event::Restart { reason: Reason::RestartRequested, occasion }),
    );
    events.push(Event::CannotStart(End::because(
        State::Failed,
        Reason::DirectoryGone("/gone".into()),
    )));
    prop::sample::select(events)
}

prop_compose! {
    fn any_life()(
        restart in prop::sample::select(vec![Restart::Never, Restart::OnFailure, Restart::Always]),
        kind in prop::sample::select(vec![Kind::Service, Kind::Job]),
        max_restarts in 0..4u32,
        watch in prop::collection::vec(Just("*".to_owned()), 0..2),
        steps in prop::collection::vec((any_event(), 0..15_000u64), 0..80),
    ) -> (Spec, Vec<(Event, u64)>) {
        (Spec { restart, kind, max_restarts, watch, ..Spec::default() }, steps)
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_came_before_a_stop_ends_it_all_with_one_end_for_each_run((spec, steps) in any_life()) {
        let mut model = Model::new(spec);
        for (event, millis) in steps {
            model.now += Duration::from_millis(millis);
            if model.can_happen(&event) {
                model.send(event);
            }
        }
        let begun = model.begun;
        let file_change = Event::Restart { reason: Reason::RestartRequested, occasion: Occasion::Automatic };
        for event in [stop(None), file_change, Event::Exited(Exit::Code(0), Leftovers::Detached), swept()] {
            if model.can_happen(&event) {
                model.send(event);
            }
        }
        prop_assert!(model.lifecycle.is_over());
        prop_assert_eq!((model.begun, model.ends.len()), (begun, begun));
    }
}

#[test]
fn the_backoff_doubles_up_to_its_cap_and_a_stable_run_resets_it() {
    let mut model = Model::with_policy(Restart::OnFailure, 100);
    let pauses: Vec<_> = (0..10)
        .filter_map(|_| model.live(Duration::from_secs(1), 1))
        .map(|it| it.as_millis())
        .collect();
    assert_eq!(pauses, [200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000]);
    assert_eq!(model.live(STABLE, 1), Some(FIRST_BACKOFF));
}

#[test]
fn each_policy_restarts_what_it_says() {
    for (restart, code, state) in [
        (Restart::Never, 1, State::Failed),
        (Restart::OnFailure, 0, State::Completed),
        (Restart::OnFailure, 1, State::Backoff),
        (Restart::Always, 0, State::Backoff),
    ] {
        let mut model = Model::with_policy(restart, 1);
        model.live(Duration::ZERO, code);
        assert_eq!(model.lifecycle.shown().0, state);
    }
}

#[test]
fn a_task_that_is_never_healthy_is_given_up_however_long_each_run_lasts() {
    let mut model = Model::with_policy(Restart::Always, 1);
    model.spec.health_command = Some("false".into());
    for event in [Event::Prepared, Event::BackoffElapsed, Event::Prepared] {
        model.send(event);
        if model.work == Work::Monitoring {
            model.now += STABLE * 2;
            let ended = [
                Event::Checked(Err(sick())),
                Event::Exited(Exit::Code(0), Leftovers::None),
                swept(),
            ];
            ended.into_iter().for_each(|event| model.send(event));
        }
    }
    let reason = Reason::GaveUp { max_restarts: 1, last: Some(Box::new(sick())) };
    assert_eq!(
        reason.to_string(),
        "health_command failed; gave up after 1 restart in a row (max_restarts)"
    );
    assert_eq!(model.lifecycle.shown(), (State::Failed, Some(reason)));
}

#[test]
fn only_a_launcher_daemonises() {
    for (verdict, later, left, is_daemon) in [
        (State::Starting, STABLE, Leftovers::InItsSession, true),
        (State::Starting, STABLE, Leftovers::None, false),
        (State::Ready, Duration::ZERO, Leftovers::Detached, true),
        (State::Ready, Duration::ZERO, Leftovers::InItsSession, false),
        (State::Ready, LAUNCHER_LAG, Leftovers::Detached, false),
        (State::Running, Duration::ZERO, Leftovers::Detached, false),
        (State::Ready, STABLE, Leftovers::Server, true),
    ] {
        let mut model = Model::new(Spec::default());
        model.send(Event::Prepared);
        model.send(judged(verdict));
        model.now += later;
        model.send(Event::Exited(Exit::Code(0), left));
        assert_eq!(model.lifecycle.is_daemon(), is_daemon, "{verdict}, {later:?}, {left:?}");
    }
}
