//! One look at a run: what it shows, and the verdict that follows from that.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    calm::Calm,
    conditions::Conditions,
    driver::Keeper,
    endpoints::{Endpoints, Evidence, Sign},
    lifecycle::{Event, Verdict},
    run::Run,
};
use crate::task::{Reason, State};

/// A tree has settled once it was calm this long, or is this old.
const SETTLED_CALM: Duration = Duration::from_secs(1);
const SETTLED_AGE: Duration = Duration::from_secs(15);

pub struct Observer {
    keeper: Rc<Keeper>,
    run: Rc<Run>,
    state: State,
    calm: Calm,
    endpoints: Endpoints,
    conditions: Conditions,
    /// A port on which it was seen ready.
    served_on: Option<u16>,
    last_look_ended: Instant,
}

/// What the evidence comes to, before the clock is considered.
enum Finding {
    Ready,
    /// It has settled on other ports than its declared one.
    Elsewhere(u16),
    /// Something that it declared or announced has yet to come.
    Owed(String),
    /// It promised nothing, and has shown nothing.
    Nothing,
}

impl Observer {
    pub fn new(keeper: Rc<Keeper>, run: Rc<Run>) -> Self {
        Self {
            state: State::Starting,
            calm: Calm::new(keeper.log_end()),
            endpoints: Endpoints::default(),
            conditions: Conditions::begin(&keeper, &run),
            served_on: None,
            last_look_ended: Instant::now(),
            keeper,
            run,
        }
    }

    /// Whether the next look may well find something new, with no event to say so.
    pub fn is_expectant(&self) -> bool {
        self.state == State::Starting || self.is_on_the_brink()
    }

    /// Whether a port is so new that a caller should wait for what it turns out to be.
    pub fn is_on_the_brink(&self) -> bool {
        self.endpoints.are_on_the_brink()
    }

    /// Publishes what it finds.
    pub fn look(&mut self) {
        self.endpoints.grow_older(self.last_look_ended.elapsed());
        if self.conditions.follow(&self.keeper, &self.run) {
            self.state = State::Starting;
        }
        let (members, declared) = (self.run.members(&self.keeper), self.keeper.record().port);
        let calm = match self.state {
            State::Ready => SETTLED_CALM,
            _ => self.calm.measure(&members, self.keeper.log_end()),
        };
        self.endpoints.update(&self.run, &members, declared, calm);
        let has_settled = self.state != State::Starting
            || calm >= SETTLED_CALM
            || self.run.began.elapsed() >= SETTLED_AGE;
        let (verdict, waiting_for) = self.judge(self.find(declared, has_settled), has_settled);

        self.state = verdict.state;
        let ports = self.endpoints.ports();
        if self.state == State::Ready {
            let own = declared.filter(|port| ports.contains(port)).or(ports.first().copied());
            self.served_on = own.or(self.served_on);
        }
        let url = self.url(declared, &ports);
        let owes_answer = waiting_for.is_some()
            && !self.conditions.exist()
            && matches!(
                self.endpoints.best(declared),
                Some(Evidence::Awaited(_, Sign::HttpAnswer))
            );
        self.keeper.handle_with(Event::Judged(verdict), |record| {
            (record.url, record.ports) = (url, ports);
            (record.waiting_for, record.owes_answer) = (waiting_for, owes_answer);
        });
        self.last_look_ended = Instant::now();
    }

    fn find(&self, declared: Option<u16>, has_settled: bool) -> Finding {
        let evidence = self.endpoints.best(declared);
        let unmet = self.conditions.unmet(&self.run);
        let serves_elsewhere = evidence.is_none()
            && has_settled
            && matches!(self.endpoints.best(None), Some(Evidence::Http(_) | Evidence::Tcp));
        let has_lost_listener = self.served_on.is_some() && self.endpoints.best(None).is_none();
        match (declared, unmet) {
            (Some(port), Some(_)) if serves_elsewhere => Finding::Elsewhere(port),
            (_, Some(condition)) => Finding::Owed(condition),
            _ if has_lost_listener => Finding::Nothing,
            _ if self.conditions.exist()
                && self.state == State::Starting
                && self.is_on_the_brink() =>
            {
                Finding::Owed("its URL".into())
            }
            _ if self.conditions.exist() => Finding::Ready,
            _ => match (evidence, declared) {
                (Some(Evidence::Awaited(port, sign)), _) if !self.still_serves() => {
                    Finding::Owed(match sign {
                        Sign::HttpAnswer => format!("an HTTP answer on port {port}"),
                        Sign::Acceptance => format!("port {port} to accept connections"),
                    })
                }
                (Some(_), _) => Finding::Ready,
                (None, Some(port)) if serves_elsewhere => Finding::Elsewhere(port),
                (None, Some(port)) => Finding::Owed(format!("a listener on port {port}")),
                (None, None) if has_settled && self.conditions.is_foregone() => Finding::Ready,
                (None, None) => Finding::Nothing,
            },
        }
    }

    /// The verdict, and what it is waiting for.
    fn judge(&self, finding: Finding, has_settled: bool) -> (Verdict, Option<String>) {
        let verdict = |state, reason| (Verdict { state, reason }, None);
        let waiting = |state, what| (Verdict { state, reason: None }, Some(what));
        let limit = self.keeper.spec().ready_timeout;
        match finding {
            Finding::Ready => verdict(State::Ready, None),
            Finding::Elsewhere(declared) => {
                let command_names_port = self.run.spec.command.to_string().contains("PORT");
                let reason = Reason::WrongPort {
                    declared,
                    ports: self.endpoints.ports(),
                    command_names_port,
                };
                verdict(State::Unhealthy, Some(reason))
            }
            Finding::Owed(what) if matches!(self.state, State::Ready | State::Running) => {
                waiting(State::Running, what)
            }
            Finding::Owed(what) if self.conditions.since.elapsed() < limit.duration() => {
                waiting(State::Starting, what)
            }
            Finding::Owed(what) => {
                verdict(State::Unhealthy, Some(Reason::NotReady { limit, waiting_for: what }))
            }
            Finding::Nothing if !has_settled => {
                waiting(State::Starting, "a listener, or a second of quiet".into())
            }
            Finding::Nothing => verdict(State::Running, self.served_on.map(Reason::ListenerLost)),
        }
    }

    /// A new port that has yet to answer takes nothing from one that did.
    fn still_serves(&self) -> bool {
        self.state == State::Ready
            && self.served_on.is_some_and(|port| self.endpoints.best(Some(port)).is_some())
    }

    fn url(&self, declared: Option<u16>, ports: &[u16]) -> Option<String> {
        if let Some(Evidence::Http(url)) =
            self.endpoints.best(declared).or(self.endpoints.best(None))
        {
            return Some(url.clone());
        }
        let record = self.keeper.record();
        let standing =
            record.url.clone().filter(|_| record.main_port().is_some_and(|it| ports.contains(&it)));
        // Where `ready_http` was answered, if that is the task's own port or, for a task with no
        // listener of its own, such as a container, on this machine.
        let answered = self
            .conditions
            .answered_url()
            .filter(|url| ports.contains(&url.port()) || (ports.is_empty() && url.is_local()));
        standing.or(answered.map(|url| url.origin())).filter(|_| self.state == State::Ready)
    }
}
