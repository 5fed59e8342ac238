//! The ports on which a run has served, so that one that closes is noticed.

use std::time::Duration;

use super::{
    endpoint::{Endpoint, Kind},
    endpoints::Endpoints,
};

/// A listener that closes sooner, and that nobody was told of, was not one of the task's servers.
const LASTING: Duration = Duration::from_secs(1);
const MAX_PORTS: usize = 32;

#[derive(Default)]
pub struct Served {
    ports: Vec<Port>,
    main: Option<u16>,
}

struct Port {
    number: u16,
    kind: Kind,
    is_closed: bool,
    is_worth_naming: bool,
}

impl Served {
    /// Notes which ports have closed, come back, or been replaced by another.
    pub fn follow(&mut self, endpoints: &Endpoints) {
        self.ports.retain_mut(|port| {
            let endpoint = endpoints.on(port.number);
            port.is_closed = endpoint.is_none_or(|it| port.is_closed && !it.is_confirmed);
            match endpoint {
                Some(endpoint) => endpoint.may_be_service(),
                None => port.is_worth_naming || self.main == Some(port.number),
            }
        });
        for endpoint in endpoints.confirmed() {
            if !self.has(endpoint.port) {
                self.replace_closed_port(endpoint);
            }
        }
        self.main = self.main.filter(|&main| self.has(main));
    }

    /// Takes note of the endpoints of a run that is ready, which are given best first.
    pub fn add(&mut self, confirmed: &[&Endpoint]) {
        for endpoint in confirmed {
            let is_lasting = endpoint.reply().is_some() && endpoint.age >= LASTING;
            let port = Port {
                number: endpoint.port,
                kind: endpoint.kind(),
                is_closed: false,
                is_worth_naming: is_lasting || !endpoint.is_anonymous(),
            };
            match self.ports.iter().position(|it| it.number == endpoint.port) {
                Some(at) => self.ports[at] = port,
                None if self.ports.len() < MAX_PORTS => self.ports.push(port),
                None => {}
            }
        }
        self.main = confirmed.first().map(|it| it.port).or(self.main);
    }

    /// The main port, if it has closed and does not serve again yet.
    pub fn lost_main(&self) -> Option<u16> {
        self.main.filter(|main| self.closed().contains(main))
    }

    pub fn closed(&self) -> Vec<u16> {
        self.ports.iter().filter(|it| it.is_closed).map(|it| it.number).collect()
    }

    /// A server may come back on another port.
    fn replace_closed_port(&mut self, new: &Endpoint) {
        if self.ports.iter().all(|it| it.is_closed) && new.kind() != Kind::NotHttp {
            let main = self.main;
            self.ports.retain(|it| Some(it.number) != main && it.kind != new.kind());
        } else if let Some(at) =
            self.ports.iter().position(|it| it.is_closed && it.kind == new.kind())
        {
            self.ports.remove(at);
        }
    }

    fn has(&self, port: u16) -> bool {
        self.ports.iter().any(|it| it.number == port)
    }
}
