//! The readiness check: what a run shows, and the verdict that follows from that.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    conditions::Conditions,
    endpoints::{Endpoints, Evidence, Sign},
    monitor::Monitor,
    quiet::QuietTime,
};
use crate::{
    keeper::lifecycle::{Event, Verdict},
    task::{Reason, State},
};

/// A tree has settled once it was quiet this long, or is this old.
const SETTLED_QUIET: Duration = Duration::from_secs(1);
const SETTLED_AGE: Duration = Duration::from_secs(15);

/// Checks the run again and again, and passes each verdict to `report`. Never returns.
pub async fn observe(monitor: Rc<Monitor>, report: impl Fn(Event)) {
    let schedule = &monitor.schedule;
    schedule.until_enabled().await;
    let mut observer = Observer::new(monitor.clone());
    schedule.until_first_check().await;
    loop {
        let began = Instant::now();
        report(Event::Judged(observer.check()));
        observer.last_check_ended = Instant::now();
        // A caller should rather wait a moment to learn what a new port is.
        let has_new_port = observer.endpoints.has_new_port();
        if !has_new_port {
            schedule.answer_requests();
        }
        let expects_change = has_new_port || observer.state == State::Starting;
        schedule.until_next_check(began.elapsed(), expects_change).await;
    }
}

struct Observer {
    monitor: Rc<Monitor>,
    state: State,
    quiet: QuietTime,
    endpoints: Endpoints,
    conditions: Conditions,
    /// A port on which it was seen ready.
    served_on: Option<u16>,
    last_check_ended: Instant,
}

/// What the evidence shows, before the clock is considered.
enum Finding {
    Ready,
    /// It has settled on other ports than its declared one.
    WrongPort(u16),
    /// Something that it declared or announced has yet to come.
    Pending(String),
    /// It declares no condition, and has no listener.
    Nothing,
}

impl Observer {
    fn new(monitor: Rc<Monitor>) -> Self {
        Self {
            state: State::Starting,
            quiet: QuietTime::new(monitor.task.log_end()),
            endpoints: Endpoints::default(),
            conditions: Conditions::begin(&monitor),
            served_on: None,
            last_check_ended: Instant::now(),
            monitor,
        }
    }

    /// Also puts the URL, the ports and what the run is waiting for into the record.
    fn check(&mut self) -> Verdict {
        let Monitor { task, run, .. } = &*self.monitor;
        self.endpoints.add_age(self.last_check_ended.elapsed());
        if self.conditions.restart_if_changed(&self.monitor) {
            self.state = State::Starting;
        }
        let (members, declared) = (run.members(), task.record().port);
        let quiet = match self.state {
            State::Ready => SETTLED_QUIET,
            _ => self.quiet.measure(&members, task.log_end()),
        };
        self.endpoints.update(&self.monitor, &members, declared, quiet);
        let has_settled = self.state != State::Starting
            || quiet >= SETTLED_QUIET
            || run.began.elapsed() >= SETTLED_AGE;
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
        task.change(|record| {
            (record.url, record.ports) = (url, ports);
            (record.waiting_for, record.owes_answer) = (waiting_for, owes_answer);
        });
        verdict
    }

    fn find(&self, declared: Option<u16>, has_settled: bool) -> Finding {
        let evidence = self.endpoints.best(declared);
        let unmet = self.conditions.unmet(&self.monitor);
        let serves_elsewhere = evidence.is_none()
            && has_settled
            && matches!(self.endpoints.best(None), Some(Evidence::Http(_) | Evidence::Tcp));
        let has_lost_listener = self.served_on.is_some() && self.endpoints.best(None).is_none();
        match (declared, unmet) {
            (Some(port), Some(_)) if serves_elsewhere => Finding::WrongPort(port),
            (_, Some(condition)) => Finding::Pending(condition),
            _ if has_lost_listener => Finding::Nothing,
            _ if self.conditions.exist()
                && self.state == State::Starting
                && self.endpoints.has_new_port() =>
            {
                Finding::Pending("its URL".into())
            }
            _ if self.conditions.exist() => Finding::Ready,
            _ => match (evidence, declared) {
                (Some(Evidence::Awaited(port, sign)), _) if !self.still_serves() => {
                    Finding::Pending(match sign {
                        Sign::HttpAnswer => format!("an HTTP answer on port {port}"),
                        Sign::Acceptance => format!("port {port} to accept connections"),
                    })
                }
                (Some(_), _) => Finding::Ready,
                (None, Some(port)) if serves_elsewhere => Finding::WrongPort(port),
                (None, Some(port)) => Finding::Pending(format!("a listener on port {port}")),
                (None, None) if has_settled && self.conditions.held_from_start() => Finding::Ready,
                (None, None) => Finding::Nothing,
            },
        }
    }

    /// The verdict, and what it is waiting for.
    fn judge(&self, finding: Finding, has_settled: bool) -> (Verdict, Option<String>) {
        let verdict = |state, reason| (Verdict { state, reason }, None);
        let waiting = |state, what| (Verdict { state, reason: None }, Some(what));
        let limit = self.monitor.task.spec().ready_timeout;
        match finding {
            Finding::Ready => verdict(State::Ready, None),
            Finding::WrongPort(declared) => {
                let command_names_port = self.monitor.run.spec.command.to_string().contains("PORT");
                let reason = Reason::WrongPort {
                    declared,
                    ports: self.endpoints.ports(),
                    command_names_port,
                };
                verdict(State::Unhealthy, Some(reason))
            }
            Finding::Pending(what) if matches!(self.state, State::Ready | State::Running) => {
                waiting(State::Running, what)
            }
            Finding::Pending(what) if self.conditions.since.elapsed() < limit.duration() => {
                waiting(State::Starting, what)
            }
            Finding::Pending(what) => {
                verdict(State::Unhealthy, Some(Reason::NotReady { limit, waiting_for: what }))
            }
            Finding::Nothing if !has_settled => {
                waiting(State::Starting, "a listener, or a second of quiet".into())
            }
            Finding::Nothing => verdict(State::Running, self.served_on.map(Reason::ListenerLost)),
        }
    }

    /// Whether the port on which it was ready is still open, whatever a newer port does.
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
        let record = self.monitor.task.record();
        let current =
            record.url.clone().filter(|_| record.main_port().is_some_and(|it| ports.contains(&it)));
        // Where `ready_http` was answered, if that is the task's own port or, for a task with no
        // listener of its own, such as a container, on this machine.
        let answered = self
            .conditions
            .answered_url()
            .filter(|url| ports.contains(&url.port()) || (ports.is_empty() && url.is_local()));
        current.or(answered.map(|url| url.origin())).filter(|_| self.state == State::Ready)
    }
}
