//! What a run listens on, and whether each port answers HTTP.

use std::{
    cell::RefCell,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{task::JoinSet, time::sleep};

use super::{
    monitor::Monitor,
    output::{Announcement, OutputFacts},
};
use crate::{
    http::{self, Failure, Url},
    os::{self, Listener, Process},
};

/// How long an unannounced port gets to answer HTTP, in an idle tree and in a busy one.
const HTTP_WAIT: Duration = Duration::from_millis(600);
const HTTP_WAIT_WHILE_BUSY: Duration = Duration::from_secs(5);
/// A port counts as new for this long, which is enough for an attempt in an idle tree.
const NEW_PORT_AGE: Duration = Duration::from_millis(800);
/// A listener counts only after this long, since tools test a port by listening for a moment.
const MIN_LISTENER_AGE: Duration = Duration::from_millis(150);
/// A database listens before it serves. Without its banner, it has to fall quiet or grow old.
const DATABASE_QUIET: Duration = Duration::from_millis(300);
const DATABASE_AGE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(50);
const MAX_ENDPOINTS: usize = 32;

/// Node, debugpy and the JVM.
const DEBUGGER_PORTS: [u16; 3] = [9229, 5678, 5005];
/// Servers that would log a complaint about an HTTP request, or about any stray connection.
const NOT_HTTP_PROGRAMS: [&str; 14] = [
    "postgres",
    "postmaster",
    "pgbouncer",
    "redis",
    "valkey",
    "keydb",
    "dragonfly",
    "mysql",
    "mariadb",
    "mongo",
    "memcached",
    "mosquitto",
    "nats-server",
    "sshd",
];
const NOT_HTTP_PORTS: [u16; 11] = [22, 25, 1433, 1883, 3306, 5432, 5672, 6379, 9092, 11211, 27017];

#[derive(Default)]
pub struct Endpoints(Vec<Endpoint>);

/// What one port, or the best of them, shows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evidence {
    Http(String),
    /// A lasting listener, and no sign that it speaks HTTP.
    Tcp,
    /// It is too early to say what this port is, and this would tell.
    Awaited(u16, Sign),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    HttpAnswer,
    /// For a server that must be sent nothing: it prints its banner, or falls quiet.
    Acceptance,
}

struct Endpoint {
    port: u16,
    address: IpAddr,
    /// This counts only the time between checks, since its attempt cannot go on during one.
    age: Duration,
    announcement: Option<Announcement>,
    /// `None` for a server that must be sent nothing.
    attempt: Option<Attempt>,
    /// An earlier attempt is left to finish, since a server logs an error for a dropped request.
    _superseded: Option<Attempt>,
    evidence: Evidence,
    /// Its place among the URLs that the task printed.
    order: Option<usize>,
}

struct Attempt {
    outcome: Rc<RefCell<Option<Result<String, Failure>>>>,
    request: JoinSet<()>,
}

impl Endpoints {
    /// `time` has passed since the last check.
    pub fn add_age(&mut self, time: Duration) {
        self.0.iter_mut().for_each(|endpoint| endpoint.age += time);
    }

    /// Follows the listeners of `members` and whoever has the declared port, debuggers aside.
    pub fn update(
        &mut self,
        monitor: &Rc<Monitor>,
        members: &[Process],
        declared: Option<u16>,
        quiet: Duration,
    ) {
        let output = monitor.output.borrow();
        let mut listeners = os::listeners_of(members);
        let port_of = |listener: &Listener| listener.address.port();
        if let Some(port) = declared.filter(|&port| !listeners.iter().any(|it| port_of(it) == port))
        {
            listeners.extend(os::listeners_on(port));
        }
        listeners.retain(|listener| {
            let port = port_of(listener);
            let is_debugger =
                DEBUGGER_PORTS.contains(&port) || output.debugger_ports.contains(&port);
            !is_debugger || Some(port) == declared || output.announcement(port).is_some()
        });
        let mut known = std::mem::take(&mut self.0);
        for group in listeners.chunk_by(|a, b| port_of(a) == port_of(b)).take(MAX_ENDPOINTS) {
            let Some(listener) = group.iter().min_by_key(|it| address_rank(it.address.ip())) else {
                continue;
            };
            let announcement = output.announcement(port_of(listener));
            let earlier = known.extract_if(.., |it| it.port == port_of(listener)).next();
            let mut endpoint = match earlier {
                Some(earlier) if earlier.is_current(listener, announcement) => earlier,
                earlier => Endpoint {
                    _superseded: earlier.and_then(|it| it.attempt),
                    ..Endpoint::new(monitor, listener, group, announcement.cloned())
                },
            };
            endpoint.classify(&output, quiet);
            self.0.push(endpoint);
        }
    }

    pub fn ports(&self) -> Vec<u16> {
        self.0.iter().map(|endpoint| endpoint.port).collect()
    }

    /// Whether a port has just opened and is not classified yet.
    pub fn has_new_port(&self) -> bool {
        let is_awaited = |it: &Endpoint| matches!(it.evidence, Evidence::Awaited(..));
        self.0.iter().any(|endpoint| endpoint.age < NEW_PORT_AGE && is_awaited(endpoint))
    }

    /// The evidence of `port`, or else of the port that a person would open: an announced one
    /// before the others, and one that answers HTTP before one that does not.
    pub fn best(&self, port: Option<u16>) -> Option<&Evidence> {
        let rank = |Endpoint { evidence, order, .. }: &&Endpoint| match (evidence, *order) {
            (Evidence::Http(_), Some(order)) => (0, order),
            (Evidence::Awaited(..), Some(order)) => (1, order),
            (Evidence::Http(_), None) => (2, 0),
            (Evidence::Awaited(..), None) => (3, 0),
            (Evidence::Tcp, _) => (4, 0),
        };
        let candidates = self.0.iter().filter(|it| port.is_none_or(|port| port == it.port));
        candidates.min_by_key(rank).map(|endpoint| &endpoint.evidence)
    }
}

impl Endpoint {
    fn new(
        monitor: &Rc<Monitor>,
        listener: &Listener,
        ours: &[Listener],
        announcement: Option<Announcement>,
    ) -> Self {
        let port = listener.address.port();
        let attempt =
            (announcement.is_some() || !is_known_not_http(monitor, listener)).then(|| {
                let urls = urls(listener, ours, announcement.as_ref());
                Attempt::begin(monitor.clone(), urls, announcement.is_some())
            });
        Self {
            port,
            address: listener.address.ip(),
            age: Duration::ZERO,
            announcement,
            attempt,
            _superseded: None,
            evidence: Evidence::Awaited(port, Sign::Acceptance),
            order: None,
        }
    }

    /// Whether its attempt is still the right one. A new announcement calls for another, unless
    /// it adds nothing to a URL that works.
    fn is_current(&self, listener: &Listener, announcement: Option<&Announcement>) -> bool {
        let works = matches!(self.outcome(), Some(Ok(_)));
        (self.address, self.port) == (listener.address.ip(), listener.address.port())
            && (self.announcement.as_ref() == announcement
                || (works && announcement.is_some_and(|it| it.path.is_empty())))
    }

    fn outcome(&self) -> Option<Result<String, Failure>> {
        self.attempt.as_ref()?.outcome.borrow().clone()
    }

    fn classify(&mut self, output: &OutputFacts, quiet: Duration) {
        let (port, age) = (self.port, self.age);
        let has_waited =
            |length| (age >= length && quiet >= MIN_LISTENER_AGE) || age >= HTTP_WAIT_WHILE_BUSY;
        let awaited = || Evidence::Awaited(port, Sign::HttpAnswer);
        self.order = output.announcements.iter().position(|it| it.port == port);
        self.evidence = match (self.outcome(), &mut self.attempt) {
            (Some(Ok(url)), _) => Evidence::Http(url),
            _ if self.evidence == Evidence::Tcp => Evidence::Tcp,
            (Some(Err(Failure::TlsUnsupported)), _) => Evidence::Tcp,
            _ if self.announcement.is_some() => awaited(),
            (Some(Err(_)), _) if has_waited(MIN_LISTENER_AGE) || age >= HTTP_WAIT => Evidence::Tcp,
            (None, Some(attempt)) if has_waited(HTTP_WAIT) => {
                // A server that takes one client at a time must not stay blocked by this request.
                attempt.request.abort_all();
                Evidence::Tcp
            }
            (_, Some(_)) => awaited(),
            _ if output.has_banner || age.min(quiet) >= DATABASE_QUIET || age >= DATABASE_AGE => {
                Evidence::Tcp
            }
            _ => Evidence::Awaited(port, Sign::Acceptance),
        };
    }
}

impl Attempt {
    /// Retries until there is an answer if the task printed the URL, and else asks once.
    fn begin(monitor: Rc<Monitor>, urls: Vec<String>, is_announced: bool) -> Self {
        let outcome = Rc::new(RefCell::new(None));
        let report = outcome.clone();
        let mut request = JoinSet::new();
        request.spawn_local(async move {
            let began = Instant::now();
            loop {
                let (result, answer) = match first_answer(&urls).await {
                    Ok((url, answer)) => (Ok(url), Some(answer)),
                    Err(failure) => (Err(failure), None),
                };
                report.replace(Some(result));
                monitor.schedule.wake();
                match answer {
                    Some(answer) => return drop(answer.body(0).await),
                    None if is_announced => sleep(RETRY.max(began.elapsed() / 20)).await,
                    None => return,
                }
            }
        });
        Self { outcome, request }
    }
}

async fn first_answer(urls: &[String]) -> Result<(String, http::Answer), Failure> {
    for text in urls {
        // A token in the query may be good for one use only.
        let Some(Ok(url)) = text.split('?').next().map(str::parse::<Url>) else { continue };
        match http::get(&url).await {
            Err(Failure::Refused) => {}
            result => return result.map(|answer| (text.clone(), answer)),
        }
    }
    Err(Failure::Refused)
}

/// The URLs that may reach `listener`, and cannot reach another server on another address of its port.
fn urls(
    listener: &Listener,
    ours: &[Listener],
    announcement: Option<&Announcement>,
) -> Vec<String> {
    let port = listener.address.port();
    let is_ours = |it: &Listener| ours.iter().any(|own| own.address == it.address);
    let is_shared = !os::listeners_on(port).iter().all(is_ours);
    let (v4, v6) = (IpAddr::from(Ipv4Addr::LOCALHOST), IpAddr::from(Ipv6Addr::LOCALHOST));
    let addresses = match listener.address.ip().to_canonical() {
        IpAddr::V4(any) if any.is_unspecified() => vec![v4],
        IpAddr::V6(any) if any.is_unspecified() && is_shared => vec![v6],
        IpAddr::V6(any) if any.is_unspecified() => vec![v4, v6],
        address => vec![address],
    };
    // Cookies and allowed origins go by name, so a printed one is kept where it is sure to work.
    let printed = announcement.map(|it| it.host.as_str());
    let name =
        printed.filter(|it| !is_shared && (*it == "localhost" || it.ends_with(".localhost")));
    let (scheme, path) = announcement.map_or(("http", ""), |it| (it.scheme, &it.path));
    let url = |address: IpAddr| match (name, address) {
        (Some(name), _) if address == v4 => format!("{scheme}://{name}:{port}{path}"),
        (_, IpAddr::V4(address)) => format!("{scheme}://{address}:{port}{path}"),
        (_, IpAddr::V6(address)) => format!("{scheme}://[{address}]:{port}{path}"),
    };
    addresses.iter().copied().map(url).collect()
}

/// Orders a port's addresses by how surely every local client can reach them.
fn address_rank(address: IpAddr) -> (bool, bool) {
    (!(address.is_loopback() || address.is_unspecified()), address.is_ipv6())
}

/// A socket outside the tree is a container's, so there the command names the server.
fn is_known_not_http(monitor: &Monitor, listener: &Listener) -> bool {
    let is_known = |word: &str| NOT_HTTP_PROGRAMS.iter().any(|program| word.starts_with(program));
    match listener.pid.and_then(Process::of).map(|owner| owner.name()) {
        Some(name) => is_known(&name) && name != "postgrest",
        None => {
            let command = monitor.run.spec.command.to_string();
            NOT_HTTP_PORTS.contains(&listener.address.port())
                || command.split([' ', '/']).any(is_known)
        }
    }
}
