//! The readiness check: what a run shows, and the verdict that follows from that.

use std::{rc::Rc, time::Instant};

use super::{
    conditions::Conditions,
    endpoint::{Endpoint, Evidence, Kind, Sign},
    endpoints::Endpoints,
    monitor::Monitor,
    purpose::Purpose,
    quiet::{Activity, LONG_QUIET, QuietTime, SETTLED_AGE, SETTLED_QUIET},
    served::Served,
    silent::{known_servers, silent_urls},
};
use crate::{
    keeper::lifecycle::{Event, Verdict},
    store::{KnownServers, Listeners},
    task::{Reason, State},
};

const MAX_FOREIGN_URLS: usize = 4;

/// Checks the run again and again, and passes each verdict to `report`. Never returns.
pub async fn observe(monitor: Rc<Monitor>, report: impl Fn(Event)) {
    let schedule = &monitor.schedule;
    schedule.until_enabled().await;
    let mut observer = Observer::new(monitor.clone());
    schedule.until_first_check().await;
    let mut is_caller_waiting = false;
    loop {
        let began = Instant::now();
        if schedule.has_requests() && !is_caller_waiting {
            observer.endpoints.shown().for_each(Endpoint::repeat_request);
        }
        report(Event::Judged(observer.check()));
        observer.last_check_ended = Instant::now();
        let is_worth_waiting = observer.endpoints.is_any_worth_waiting_for();
        if !is_worth_waiting {
            schedule.answer_requests();
        }
        is_caller_waiting = schedule.has_requests();
        let expects_change = is_worth_waiting
            || observer.state == State::Starting
            || observer.endpoints.is_any_undecided();
        schedule.until_next_check(began.elapsed(), expects_change).await;
    }
}

struct Observer {
    monitor: Rc<Monitor>,
    state: State,
    quiet: QuietTime,
    endpoints: Endpoints,
    served: Served,
    conditions: Conditions,
    last_check_ended: Instant,
}

/// What the evidence shows, before the clock is considered.
enum Finding {
    Ready,
    /// It has settled on other ports than its declared one.
    WrongPort(u16),
    /// The port on which it was ready has closed.
    Lost(u16),
    /// A port has yet to show this.
    Awaiting(u16, Sign),
    /// Something else has yet to come.
    Pending(String),
    /// It declares no condition, and has no listener that may be the service.
    Nothing,
}

impl Observer {
    fn new(monitor: Rc<Monitor>) -> Self {
        Self {
            state: State::Starting,
            quiet: QuietTime::new(monitor.task.log_end()),
            endpoints: Endpoints::default(),
            served: Served::default(),
            conditions: Conditions::begin(&monitor),
            last_check_ended: Instant::now(),
            monitor,
        }
    }

    /// Also puts the URLs, the ports and what the run is waiting for into the record.
    fn check(&mut self) -> Verdict {
        let monitor = self.monitor.clone();
        let Monitor { task, run, .. } = &*monitor;
        self.endpoints.add_age(self.last_check_ended.elapsed());
        if self.conditions.restart_if_changed(&monitor) {
            self.state = State::Starting;
        }
        let members = run.members();
        let is_ready = self.state == State::Ready;
        let (is_talking, has_banner) = {
            let output = monitor.output.borrow();
            (output.is_talking(), output.has_banner)
        };
        let activity = Activity {
            members: &members,
            quiet: if is_ready {
                SETTLED_QUIET
            } else {
                self.quiet.measure(&members, task.log_end())
            },
            is_talking,
            has_banner,
            is_ready: is_ready
                || (self.conditions.exist() && self.conditions.unmet(&monitor).is_none()),
        };
        self.endpoints.update(&monitor, &self.conditions, &activity);
        monitor.origins.replace(self.endpoints.origins());
        self.served.follow(&self.endpoints);

        let finding = self.find(&activity);
        let owes_answer = !self.conditions.exist()
            && matches!(finding, Finding::Awaiting(_, Sign::HttpAnswer | Sign::EndOfLoading));
        let (verdict, waiting_for) = self.judge(finding, self.has_settled(&activity));
        self.state = verdict.state;
        if self.state == State::Ready {
            self.endpoints.confirm_all();
            self.served.add(&self.endpoints.confirmed());
        }
        let url = self.url();
        let known = known_servers(&task.record(), &self.endpoints);
        let ports = sorted_ports(self.endpoints.shown());
        let listeners = self.listeners(&url, known.as_ref());
        task.change(|record| {
            record.known_servers = known;
            (record.url, record.ports, record.listeners) = (url, ports, listeners);
            record.owes_answer = owes_answer && waiting_for.is_some();
            record.waiting_for = waiting_for;
        });
        verdict
    }

    fn has_settled(&self, activity: &Activity) -> bool {
        // A side port is a sign that a server is starting.
        let has_side_port = self.endpoints.shown().any(|it| !it.may_be_service());
        self.state != State::Starting
            || activity.quiet >= if has_side_port { LONG_QUIET } else { SETTLED_QUIET }
            || self.monitor.run.began.elapsed() >= SETTLED_AGE
    }

    fn find(&self, activity: &Activity) -> Finding {
        let declared = self.monitor.task.record().port;
        if let Some(port) = self.served.lost_main() {
            return match self.endpoints.on(port) {
                Some(endpoint) if !self.conditions.exist() => awaiting(endpoint),
                _ => Finding::Lost(port),
            };
        }
        let missing = declared.filter(|&port| self.endpoints.on(port).is_none());
        let wrong_port =
            missing.filter(|_| self.serves_elsewhere(activity)).map(Finding::WrongPort);
        if let Some(condition) = self.conditions.unmet(&self.monitor) {
            return wrong_port.unwrap_or(Finding::Pending(condition));
        }
        if self.conditions.exist() {
            return self.find_once_conditions_hold();
        }
        if let Some(port) = missing {
            return wrong_port.unwrap_or(Finding::Pending(format!("a listener on port {port}")));
        }
        let candidates =
            self.endpoints.candidates().filter(|it| declared.is_none() || it.is_declared);
        let best =
            self.endpoints.confirmed().into_iter().find(|it| declared.is_none() || it.is_declared);
        let Some(best) = best else {
            return match candidates.min_by_key(|it| (it.printed().is_none(), it.rank())) {
                Some(endpoint) => awaiting(endpoint),
                None if self.has_settled(activity) && self.conditions.held_from_start() => {
                    Finding::Ready
                }
                None => Finding::Nothing,
            };
        };
        // The first server to answer is often the API, and the site is still building its page.
        let may_be_better = |it: &&Endpoint| match it.evidence {
            Evidence::Awaited(Sign::EndOfLoading) => true,
            Evidence::Awaited(_) if it.is_worth_waiting_for() => !it.is_anonymous(),
            Evidence::Awaited(_) if best.kind() == Kind::Site && best.printed().is_some() => false,
            Evidence::Awaited(_) => it.printed().is_some() && activity.quiet < LONG_QUIET,
            _ => false,
        };
        let better = candidates.clone().find(may_be_better).filter(|_| self.state != State::Ready);
        better.map_or(Finding::Ready, awaiting)
    }

    fn find_once_conditions_hold(&self) -> Finding {
        // A line of output cannot tell that a loading page has ended, but a probe can.
        let is_loading = |it: &&Endpoint| {
            it.evidence == Evidence::Awaited(Sign::EndOfLoading) && !self.conditions.have_probe()
        };
        match self.endpoints.candidates().find(is_loading) {
            _ if self.state != State::Starting => Finding::Ready,
            Some(endpoint) => awaiting(endpoint),
            None if self.endpoints.is_any_worth_waiting_for() => Finding::Pending("its URL".into()),
            None => Finding::Ready,
        }
    }

    /// Whether a task that lacks its declared port has come to rest on another.
    fn serves_elsewhere(&self, activity: &Activity) -> bool {
        self.endpoints.confirmed().iter().any(|endpoint| {
            let is_offered = endpoint.mention.is_some() && endpoint.purpose() < Purpose::Admin;
            self.state == State::Unhealthy
                || activity.quiet >= LONG_QUIET
                || (is_offered && self.has_settled(activity))
        })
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
                    ports: sorted_ports(self.endpoints.candidates()),
                    command_names_port,
                };
                verdict(State::Unhealthy, Some(reason))
            }
            Finding::Lost(port) => verdict(State::Running, Some(Reason::ListenerLost(port))),
            Finding::Awaiting(port, sign) => {
                let what = match sign {
                    Sign::HttpAnswer => format!("an HTTP answer on port {port}"),
                    Sign::EndOfLoading => format!("port {port} to answer other than 503"),
                    Sign::Acceptance => format!("port {port} to accept connections"),
                };
                self.judge(Finding::Pending(what), has_settled)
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
            Finding::Nothing => verdict(State::Running, None),
        }
    }

    fn url(&self) -> Option<String> {
        if self.served.lost_main().is_some() {
            return None;
        }
        let confirmed = self.endpoints.confirmed();
        let declared = self.endpoints.shown().find(|it| it.is_declared);
        let main = declared.or(confirmed.first().copied());
        if let Some(reply) = main.and_then(Endpoint::reply) {
            return Some(reply.url.clone());
        }
        // Where `ready_http` was answered, if that is the task's own port or, for a task with no
        // listener of its own, such as a container, on this machine.
        let answered = self.conditions.answered_url().filter(|url| {
            self.endpoints.on(url.port()).is_some() || (confirmed.is_empty() && url.is_local())
        });
        answered.map(|url| url.origin()).filter(|_| self.state == State::Ready)
    }

    fn listeners(&self, url: &Option<String>, known: Option<&KnownServers>) -> Listeners {
        let mut answering = self.endpoints.confirmed();
        if !answering.is_empty() {
            answering.extend(self.endpoints.shown().filter(|it| !it.may_be_service()));
        }
        let mut urls = Vec::from_iter(url.clone());
        let replies = answering.iter().filter_map(|it| it.useful_url());
        urls.extend(replies.filter(|it| Some(*it) != url.as_ref()).cloned());
        Listeners {
            urls: if urls.len() > usize::from(url.is_some()) { urls } else { Vec::new() },
            side_ports: sorted_ports(self.endpoints.shown().filter(|it| !it.may_be_service())),
            closed_ports: self.served.closed(),
            unavailable_ports: sorted_ports(
                self.endpoints.candidates().filter(|it| it.is_unavailable()),
            ),
            silent_urls: silent_urls(&self.monitor.task.spec(), known, &self.endpoints),
            foreign_urls: self.foreign_urls(),
        }
    }

    /// Beside a printed URL of the task's own, any other is that of a server which it uses.
    fn foreign_urls(&self) -> Vec<String> {
        let has_own = self.endpoints.candidates().any(|it| it.printed().is_some());
        let closed = self.served.closed();
        let output = self.monitor.output.borrow();
        let printed = output.mentions.iter().filter_map(|(it, _)| it.url.as_ref());
        let foreign = printed.filter(|url| match self.endpoints.on(url.port) {
            Some(endpoint) => endpoint.is_printed_url_shared(),
            None => url.is_local() && !has_own && !closed.contains(&url.port),
        });
        let answered = self.conditions.answered_url();
        let answered =
            answered.filter(|url| url.is_local() && self.endpoints.on(url.port()).is_none());
        let origins = foreign.map(|url| format!("{}://{}:{}", url.scheme, url.host, url.port));
        origins.chain(answered.map(|url| url.origin())).take(MAX_FOREIGN_URLS).collect()
    }
}

fn awaiting(endpoint: &Endpoint) -> Finding {
    match endpoint.evidence {
        Evidence::Awaited(sign) => Finding::Awaiting(endpoint.port, sign),
        _ => Finding::Pending(format!(
            "it to settle, since port {} may be a helper's",
            endpoint.port
        )),
    }
}

fn sorted_ports<'a>(endpoints: impl Iterator<Item = &'a Endpoint>) -> Vec<u16> {
    let mut ports: Vec<_> = endpoints.map(|it| it.port).collect();
    ports.sort_unstable();
    ports
}
