//! A task's life as a pure function: phase × event → phase + effects.
//!
//! ```text
//! Preparing ──► Up ──► Ending ──► Over
//!     ▲                  │
//!     └──── Backoff ◄────┘
//! ```
//!
//! Nothing here touches a clock, a file or a process.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use crate::task::{End, Exit, Kind, Reason, Restart, Signal, Spec, State, SweepReport};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A run that stays healthy this long clears the count of restarts in a row.
const STABLE: Duration = Duration::from_secs(10);
/// A launcher such as `pg_ctl` waits for its daemon to be ready, and so exits just after we see it.
pub const LAUNCHER_LAG: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Lifecycle {
    phase: Phase,
    restarts_in_a_row: u32,
}

#[derive(Debug, Clone)]
enum Phase {
    /// Waiting for earlier processes to end, for dependencies or for the port.
    Preparing,
    Up(Up),
    /// The tree is being ended; `end` lacks only what the sweep will tell.
    Ending {
        end: End,
        then: Then,
    },
    /// Between runs, until a timer or a watched file starts the next.
    Backoff {
        reason: Reason,
    },
    Over {
        state: State,
        reason: Option<Reason>,
    },
}

#[derive(Debug, Clone)]
struct Up {
    since: Instant,
    verdict: Verdict,
    verdict_at: Instant,
    health: Health,
    /// The command has exited with 0, and its descendants are the service.
    is_daemon: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum Health {
    Unchecked,
    Good,
    Bad(Reason),
}

/// What follows a run.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Then {
    /// Whatever the restart policy says.
    Policy {
        was_stable: bool,
    },
    Restart(Occasion),
    Leave,
}

/// Why a run begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// A caller or a reload asked, and sent a new configuration.
    Requested,
    /// The restart policy or a watched file.
    Automatic,
}

/// The result of a readiness check: `starting`, `ready`, `running` or `unhealthy`.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub state: State,
    pub reason: Option<Reason>,
}

/// What the command left behind when it exited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leftovers {
    /// Nothing that could be the service.
    None,
    InItsSession,
    Detached,
    /// The service's listener, a daemon that is the service, or what may be about to become one.
    Server,
}

/// How the ending of a tree went.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Swept {
    /// It took SIGKILL.
    pub forced: bool,
    /// The first few pids that even SIGKILL did not end.
    pub stuck: Vec<u32>,
    pub stop_fault: Option<String>,
    pub processes: SweepReport,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Prepared,
    Spawned,
    CannotStart(End),
    Judged(Verdict),
    Checked(Result<(), Reason>),
    Exited(Exit, Leftovers),
    /// A daemon's server, or its last process, is gone, with this status if it was ours to collect.
    DaemonEnded(Option<Exit>),
    TimedOut,
    OverLimit(Reason),
    Stop {
        reason: Reason,
        signal: Option<Signal>,
    },
    Restart {
        reason: Reason,
        occasion: Occasion,
    },
    Swept(Swept),
    BackoffElapsed,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    BeginRun(Occasion),
    Spawn,
    Monitor,
    Sweep(Sweep),
    CloseRun(End),
    Pause(Option<Duration>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sweep {
    /// The command is gone, and what it left gets a moment to finish.
    Leftovers,
    /// The task's way of stopping, with this signal in place of its own.
    Stop(Option<Signal>),
}

impl Lifecycle {
    /// The first run is about to begin.
    pub fn new() -> Self {
        Self { phase: Phase::Preparing, restarts_in_a_row: 0 }
    }

    pub fn step(&mut self, event: Event, spec: &Spec, now: Instant) -> Vec<Effect> {
        match self.phase.clone() {
            Phase::Preparing => self.while_preparing(event, spec, now),
            Phase::Up(up) => self.while_up(up, event, spec, now),
            Phase::Ending { end, then } => self.while_ending(end, then, event, spec),
            Phase::Backoff { .. } => self.while_in_backoff(event),
            Phase::Over { .. } => Vec::new(),
        }
    }

    /// The state and the reason that callers see.
    pub fn shown(&self) -> (State, Option<Reason>) {
        match &self.phase {
            Phase::Preparing => (State::Starting, None),
            Phase::Up(Up { health: Health::Bad(why), .. }) => (State::Unhealthy, Some(why.clone())),
            Phase::Up(Up { verdict, .. }) => (verdict.state, verdict.reason.clone()),
            Phase::Ending { end, .. } => (State::Stopping, end.reason.clone()),
            Phase::Backoff { reason } => (State::Backoff, Some(reason.clone())),
            Phase::Over { state, reason } => (*state, reason.clone()),
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.phase, Phase::Up(_))
    }

    pub fn is_daemon(&self) -> bool {
        matches!(self.phase, Phase::Up(Up { is_daemon: true, .. }))
    }

    pub fn is_restarting(&self) -> bool {
        matches!(self.phase, Phase::Ending { then: Then::Restart(_), .. })
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.phase, Phase::Ending { then: Then::Leave, .. })
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over { .. })
    }

    fn while_preparing(&mut self, event: Event, spec: &Spec, now: Instant) -> Vec<Effect> {
        match event {
            Event::Prepared => vec![Effect::Spawn],
            Event::Spawned => {
                let verdict = Verdict { state: State::Starting, reason: None }.for_kind(spec.kind);
                let health = Health::Unchecked;
                self.phase = Phase::Up(Up {
                    since: now,
                    verdict,
                    verdict_at: now,
                    health,
                    is_daemon: false,
                });
                vec![Effect::Monitor]
            }
            Event::CannotStart(end) => self.close(end, Then::Leave, spec),
            Event::Stop { reason, .. } => self.close(stopped(reason), Then::Leave, spec),
            // An automatic restart has nothing to replace yet.
            Event::Restart { reason, occasion: occasion @ Occasion::Requested } => {
                self.close(stopped(reason), Then::Restart(occasion), spec)
            }
            _ => Vec::new(),
        }
    }

    fn while_up(&mut self, mut up: Up, event: Event, spec: &Spec, now: Instant) -> Vec<Effect> {
        let policy = Then::Policy { was_stable: up.is_stable(spec, now) };
        let asked = Sweep::Stop(None);
        let (end, then, sweep) = match event {
            Event::Judged(verdict) => {
                if up.verdict.state == State::Starting {
                    up.verdict_at = now;
                }
                return self.stay(Up { verdict: verdict.for_kind(spec.kind), ..up });
            }
            Event::Checked(Ok(())) => return self.stay(Up { health: Health::Good, ..up }),
            Event::Checked(Err(why))
                if spec.restart == Restart::Never
                    || matches!(why, Reason::HealthCheckFailed { debugging: Some(_), .. }) =>
            {
                return self.stay(Up { health: Health::Bad(why), ..up });
            }
            Event::Checked(Err(why)) | Event::OverLimit(why) => {
                (End::because(State::Failed, why), policy, asked)
            }
            Event::Exited(exit, left) if up.has_daemonised(exit, left, spec, now) => {
                return self.stay(Up { is_daemon: true, ..up });
            }
            Event::Exited(exit, _) => (End::natural(exit), policy, Sweep::Leftovers),
            Event::DaemonEnded(exit) if up.is_daemon => {
                // An end that nobody saw is not known to be a good one.
                let end = exit.map_or(End::bare(State::Failed), End::natural);
                (End { reason: Some(Reason::DaemonEnded), ..end }, policy, Sweep::Leftovers)
            }
            Event::TimedOut => {
                (End::because(State::TimedOut, Reason::Timeout(spec.timeout)), policy, asked)
            }
            Event::Stop { reason, signal } => (stopped(reason), Then::Leave, Sweep::Stop(signal)),
            Event::Restart { reason, occasion } => {
                (stopped(reason), Then::Restart(occasion), asked)
            }
            _ => return Vec::new(),
        };
        self.phase = Phase::Ending { end, then };
        vec![Effect::Sweep(sweep)]
    }

    fn while_ending(&mut self, mut end: End, then: Then, event: Event, spec: &Spec) -> Vec<Effect> {
        let (then, effects) = match event {
            Event::Exited(exit, _) => {
                end.exit.get_or_insert(exit);
                (then, Vec::new())
            }
            Event::Stop { reason, signal } => {
                if end.state == State::Stopped && then != Then::Leave {
                    // The run was stopped for a restart, which will not come now.
                    end.reason = Some(reason);
                }
                let kill = (signal == Some(Signal::KILL)).then_some(Sweep::Stop(signal));
                (Then::Leave, Vec::from_iter(kill.map(Effect::Sweep)))
            }
            // A changed file must not undo a stop, nor a restart that a caller asked for.
            Event::Restart { occasion, .. }
                if occasion == Occasion::Requested || matches!(then, Then::Policy { .. }) =>
            {
                (Then::Restart(occasion), Vec::new())
            }
            Event::Swept(Swept { forced, stuck, stop_fault, processes }) => {
                if !stuck.is_empty() {
                    let stopped_for = end.reason.map(Box::new);
                    end.reason = Some(Reason::StopIncomplete { pids: stuck, stopped_for });
                    end.is_incomplete = true;
                }
                return self.close(End { forced, stop_fault, processes, ..end }, then, spec);
            }
            _ => (then, Vec::new()),
        };
        self.phase = Phase::Ending { end, then };
        effects
    }

    fn while_in_backoff(&mut self, event: Event) -> Vec<Effect> {
        match event {
            Event::BackoffElapsed => {
                self.phase = Phase::Preparing;
                vec![Effect::BeginRun(Occasion::Automatic)]
            }
            Event::Restart { occasion, .. } => vec![self.restart_now(occasion)],
            Event::Stop { reason, .. } => {
                self.phase = Phase::Over { state: State::Stopped, reason: Some(reason) };
                vec![Effect::Pause(None)]
            }
            _ => Vec::new(),
        }
    }

    fn stay(&mut self, up: Up) -> Vec<Effect> {
        self.phase = Phase::Up(up);
        Vec::new()
    }

    fn close(&mut self, end: End, then: Then, spec: &Spec) -> Vec<Effect> {
        let next = match then {
            Then::Restart(occasion) => self.restart_now(occasion),
            Then::Policy { was_stable } => Effect::Pause(self.apply_policy(&end, was_stable, spec)),
            Then::Leave => {
                self.phase = Phase::Over { state: end.state, reason: end.reason.clone() };
                Effect::Pause(None)
            }
        };
        let is_replaced = end.state == State::Stopped && matches!(then, Then::Restart(_));
        vec![Effect::CloseRun(End { is_replaced, ..end }), next]
    }

    fn restart_now(&mut self, occasion: Occasion) -> Effect {
        *self = Self::new();
        Effect::BeginRun(occasion)
    }

    /// The time until the next run, if a timer is to start one.
    fn apply_policy(&mut self, end: &End, was_stable: bool, spec: &Spec) -> Option<Duration> {
        if was_stable {
            self.restarts_in_a_row = 0;
        }
        let is_due = match spec.restart {
            Restart::Never => false,
            Restart::OnFailure => end.state != State::Completed,
            Restart::Always => true,
        };
        if is_due && self.restarts_in_a_row < spec.max_restarts {
            let doubled = FIRST_BACKOFF.saturating_mul(1 << self.restarts_in_a_row.min(16));
            let delay = doubled.min(LONGEST_BACKOFF);
            self.restarts_in_a_row += 1;
            let reason = Reason::RestartPending {
                last: end.outcome(),
                restart: self.restarts_in_a_row,
                max_restarts: spec.max_restarts,
            };
            self.phase = Phase::Backoff { reason };
            return Some(delay);
        }
        self.phase = if !spec.watch.is_empty() {
            Phase::Backoff { reason: Reason::AwaitingChange(end.outcome()) }
        } else if is_due {
            let last = end.reason.clone().map(Box::new);
            let reason = Reason::GaveUp { max_restarts: spec.max_restarts, last };
            Phase::Over { state: State::Failed, reason: Some(reason) }
        } else {
            Phase::Over { state: end.state, reason: end.reason.clone() }
        };
        None
    }
}

impl Up {
    fn has_daemonised(&self, exit: Exit, left: Leftovers, spec: &Spec, now: Instant) -> bool {
        let is_starting = self.verdict.state == State::Starting;
        let is_just_ready =
            self.verdict.state == State::Ready && now - self.verdict_at < LAUNCHER_LAG;
        spec.kind == Kind::Service
            && exit.is_success()
            && match left {
                Leftovers::None => false,
                Leftovers::Server => true,
                Leftovers::InItsSession => is_starting,
                Leftovers::Detached => is_starting || is_just_ready,
            }
    }

    /// A run that never passed its health check was not stable, however long that took to show.
    fn is_stable(&self, spec: &Spec, now: Instant) -> bool {
        now - self.since >= STABLE && (self.health == Health::Good || !spec.declares_health())
    }
}

impl Verdict {
    /// A job is not expected to become ready, so it is never kept waiting for that.
    fn for_kind(self, kind: Kind) -> Self {
        match (kind, self.state) {
            (Kind::Job, State::Starting) => Self { state: State::Running, reason: None },
            _ => self,
        }
    }
}

fn stopped(reason: Reason) -> End {
    End::because(State::Stopped, reason)
}
