//! The ports that a run listens on, and which of them may be sent a request.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    conditions::Conditions,
    endpoint::{Endpoint, Evidence},
    monitor::Monitor,
    owner::Owner,
    purpose::{Purpose, is_ephemeral},
    quiet::{Activity, SETTLED_AGE},
};
use crate::{
    http::Url,
    os::{self, Listener, Process},
};

const MAX_ENDPOINTS: usize = 32;
/// A server may print the line that `ready_log` matches this long before it listens.
const LISTENER_LAG: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Endpoints {
    /// In the order of their opening.
    all: Vec<Endpoint>,
    /// When the declared conditions were first seen to hold.
    conditions_held_at: Option<Instant>,
    /// The port that was then taken for the one that they are about.
    presumed_port: Option<u16>,
}

impl Endpoints {
    /// `time` has passed since the last check.
    pub fn add_age(&mut self, time: Duration) {
        self.all.iter_mut().for_each(|endpoint| endpoint.age += time);
    }

    /// Follows the listeners of the run's processes, and whoever has the declared port.
    pub fn update(&mut self, monitor: &Rc<Monitor>, conditions: &Conditions, activity: &Activity) {
        self.follow(monitor, activity.members);
        let has_usual_url = self.all.iter().any(|it| {
            it.printed().is_some() && !is_ephemeral(it.port) && it.purpose() < Purpose::Admin
        });
        for endpoint in &mut self.all {
            endpoint.is_internal = has_usual_url && endpoint.is_anonymous();
        }
        let ports = self.ports_to_ask(monitor, conditions);
        let is_debugger = |member: &Process| {
            let owns = |it: &Endpoint| it.owner.process.as_ref() == Some(member);
            self.all.iter().any(|it| owns(it) && it.purpose() == Purpose::Private)
        };
        let possible_servers: Vec<_> =
            activity.members.iter().filter(|it| !is_debugger(it)).cloned().collect();
        for endpoint in &mut self.all {
            endpoint.note_activity(activity, &possible_servers);
            if ports.contains(&endpoint.port) {
                endpoint.ask(monitor);
            }
            endpoint.update(activity);
        }
    }

    /// Once the run is ready, a further port decides nothing and needs no proof.
    pub fn confirm_all(&mut self) {
        for endpoint in self.all.iter_mut().filter(|it| it.may_be_service()) {
            endpoint.is_confirmed |= !matches!(endpoint.evidence, Evidence::Awaited(_));
        }
    }

    /// All but those of debuggers and sign-ins.
    pub fn shown(&self) -> impl Iterator<Item = &Endpoint> + Clone {
        self.all.iter().filter(|it| it.purpose() != Purpose::Private)
    }

    /// Those that may be the service, or one of its servers.
    pub fn candidates(&self) -> impl Iterator<Item = &Endpoint> + Clone {
        self.all.iter().filter(|it| it.may_be_service())
    }

    pub fn on(&self, port: u16) -> Option<&Endpoint> {
        self.all.iter().find(|it| it.port == port)
    }

    /// Those that are taken for the service, best first.
    pub fn confirmed(&self) -> Vec<&Endpoint> {
        let serves =
            |it: &&Endpoint| it.is_confirmed && !matches!(it.evidence, Evidence::Awaited(_));
        let mut confirmed: Vec<_> = self.candidates().filter(serves).collect();
        confirmed.sort_by_key(|it| it.rank());
        confirmed
    }

    /// Where the path of `ready_http` or `health_http` may be requested, best first.
    pub fn origins(&self) -> Vec<Url> {
        let mut endpoints: Vec<_> = self.shown().filter(|it| it.has_request()).collect();
        if !self.shown().any(Endpoint::is_asked) && self.conditions_held_at.is_some() {
            endpoints.extend(self.candidates());
        }
        endpoints.sort_by_key(|it| it.rank());
        endpoints.iter().filter_map(|it| it.origin()).collect()
    }

    pub fn is_any_worth_waiting_for(&self) -> bool {
        self.all.iter().any(Endpoint::is_worth_waiting_for)
    }

    /// Whether time alone may change what some port is taken for.
    pub fn is_any_undecided(&self) -> bool {
        self.candidates().any(|it| !it.is_confirmed && it.age <= SETTLED_AGE * 2)
    }

    fn follow(&mut self, monitor: &Monitor, members: &[Process]) {
        let port_of = |listener: &Listener| listener.address.port();
        let mut listeners = os::listeners_of(members);
        let mut declared = monitor.declared_port.borrow_mut();
        if let Some(declared) = &mut *declared
            && !listeners.iter().any(|it| port_of(it) == declared.port)
        {
            listeners.extend(declared.listeners(members));
        }
        let groups = || listeners.chunk_by(|a, b| port_of(a) == port_of(b));
        self.all.retain(|endpoint| groups().any(|group| endpoint.is_of(group)));
        for group in groups() {
            let Some(first) = group.first() else { continue };
            if self.on(port_of(first)).is_none() && self.all.len() < MAX_ENDPOINTS {
                let owner = Owner::of(first, members, &monitor.run.spec.command.to_string());
                self.all.push(Endpoint::new(port_of(first), group, owner));
            }
        }
        let mut output = monitor.output.borrow_mut();
        output.open_ports = self.all.iter().map(|it| it.port).collect();
        for endpoint in &mut self.all {
            endpoint.is_declared = declared.as_ref().is_some_and(|it| it.port == endpoint.port);
            endpoint.mention = output.mention_of(endpoint.port).cloned();
        }
    }

    /// A request can use up a listener, so a task that has said where to look is asked only there,
    /// and at the URLs that it printed.
    fn ports_to_ask(&mut self, monitor: &Monitor, conditions: &Conditions) -> Vec<u16> {
        let has_port = monitor.declared_port.borrow().is_some();
        let is_unguided = !has_port && !conditions.exist();
        let is_pointed_at = |it: &&Endpoint| {
            it.is_declared
                || it.printed().is_some()
                || conditions.name_port(it.port)
                || it.is_asked()
        };
        let open = self.shown().filter(|it| !it.is_internal);
        let mut ports: Vec<_> =
            open.filter(|it| is_unguided || is_pointed_at(it)).map(|it| it.port).collect();
        if has_port || is_unguided {
            return ports;
        }
        if conditions.unmet(monitor).is_none() {
            self.conditions_held_at.get_or_insert_with(Instant::now);
        }
        if conditions.has_path() {
            // The path is to be asked of some port, and the task has not said of which.
            ports.extend(self.likeliest().iter().map(|it| it.port));
        } else if self.candidates().all(|it| !ports.contains(&it.port)) {
            self.presumed_port = self.subject_of_conditions().or(self.presumed_port);
        }
        ports.extend(self.presumed_port);
        ports
    }

    /// The one listener that conditions which name no port can be about, once they hold.
    fn subject_of_conditions(&self) -> Option<u16> {
        let (held_at, &[only]) = (self.conditions_held_at?, &self.likeliest()[..]) else {
            return None;
        };
        // A server that was found before may come back on another port.
        let is_expected = held_at.elapsed() < LISTENER_LAG || self.presumed_port.is_some();
        let is_timely = is_expected && (!only.is_anonymous() || only.age < LISTENER_LAG);
        (is_timely || only.mention.is_some()).then_some(only.port)
    }

    /// The candidates that the output names, or else those on a port that someone chose, or all.
    fn likeliest(&self) -> Vec<&Endpoint> {
        let tier = |it: &Endpoint| (it.mention.is_none(), it.is_anonymous());
        let best = self.candidates().map(tier).min();
        self.candidates().filter(|it| Some(tier(it)) == best).collect()
    }
}
