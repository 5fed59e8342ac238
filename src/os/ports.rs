//! TCP ports: who listens, who is connected, and which are free.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream},
    time::Duration,
};

use rustix::{
    io::Errno,
    net::{AddressFamily, SocketType, bind, sockopt},
};

use super::{
    identity::Process,
    native::{self, platform},
    platform::{Connection, Listener},
    usage::cpu_time,
};

/// The addresses to which the name `localhost` may lead.
pub const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// The kernel answers a local connection at once, unless the listener's queue is full.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_millis(10);

/// The listeners of `processes`, by port. A shared one goes to the first process that has it.
pub fn listeners_of(processes: &[Process]) -> Vec<Listener> {
    let alive = processes.iter().filter(|process| process.is_alive());
    sorted(platform().listeners_of(&alive.map(|process| process.pid).collect::<Vec<_>>()))
}

/// The listeners on `port`, whoever owns them. On macOS, only this user's can be seen.
pub fn listeners_on(port: u16) -> Vec<Listener> {
    sorted(platform().listeners_on(port))
}

/// Whether [`listeners_on`] can be trusted when it finds nothing.
pub fn sees_every_listener() -> bool {
    platform().sees_every_listener()
}

/// Whether nobody has `port` on any address. The remains of closed connections do not count.
pub fn is_port_free(port: u16) -> bool {
    // BSD lets a wildcard and a specific address share a port, so each kind is tried.
    let hosts = [LOCALHOST, LOCALHOST.map(wildcard_of)].concat();
    listeners_on(port).is_empty() && is_port_free_on(port, &hosts)
}

/// Whether a server could take `port` on each of `hosts`, and be the only one reached there.
pub fn is_port_free_on(port: u16, hosts: &[IpAddr]) -> bool {
    let seen = listeners_on(port);
    let is_bound = |host| try_bind(SocketAddr::new(host, port)) == Err(Errno::ADDRINUSE);
    let is_taken = |&host: &IpAddr| {
        // BSD lets a server bind beside a wildcard, which may be another user's and so unseen.
        let may_have_wildcard = seen.is_empty()
            || seen.iter().any(|it| it.address.ip().is_unspecified() && it.accepts(host));
        is_bound(host) || (may_have_wildcard && is_bound(wildcard_of(host)))
    };
    !hosts.iter().any(is_taken) || (seen.is_empty() && platform().has_only_closed_sockets(port))
}

/// The oldest process that listens on `port` at one of `hosts`, if this user may know. Scans the
/// machine.
pub fn port_holder(port: u16, hosts: &[IpAddr]) -> Option<Process> {
    let mut processes: Vec<_> = platform().pids().into_iter().filter_map(native::status).collect();
    processes.sort_by_key(|status| status.started);
    let pids: Vec<u32> = processes.iter().map(|status| status.pid).collect();
    let holds = |listener: &Listener| {
        listener.address.port() == port
            && hosts.iter().any(|&host| host.is_unspecified() || listener.accepts(host))
    };
    Process::of(platform().listeners_of(&pids).into_iter().find(holds)?.pid?)
}

/// Whether `address` is one of this machine's, or a wildcard.
pub fn is_own_address(address: IpAddr) -> bool {
    !address.is_multicast() && try_bind(SocketAddr::new(address, 0)).is_ok()
}

/// Whether a connection to a local `address` succeeds. It is closed again with nothing sent.
pub fn accepts_connections(address: SocketAddr) -> bool {
    let stream = TcpStream::connect_timeout(&address, LOCAL_CONNECT_TIMEOUT);
    // A socket can connect to itself when its port is closed.
    stream.and_then(|it| it.local_addr()).is_ok_and(|own| own != address)
}

/// How many clients have connected to `port` and are not accepted yet, where the system says.
pub fn waiting_clients(port: u16) -> Option<u32> {
    platform().waiting_clients(port)
}

impl Listener {
    /// Whether a connection to `host`, an address of this machine, may arrive here.
    pub fn accepts(&self, host: IpAddr) -> bool {
        let own = self.address.ip().to_canonical();
        own == host || (own.is_unspecified() && (own.is_ipv6() || host.is_ipv4()))
    }
}

fn wildcard_of(host: IpAddr) -> IpAddr {
    if host.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

/// The connections to local `ports` that are open or, on Linux, closed within the last minute.
pub fn connections_to(ports: &[u16]) -> Vec<Connection> {
    if ports.is_empty() { Vec::new() } else { platform().connections_to(ports) }
}

/// The processor time of the processes that listen on `ports`. `None` if one cannot be inspected.
pub fn work_of_listeners(ports: &[u16]) -> Option<Duration> {
    let mut listeners = platform().listeners_of(&platform().pids());
    listeners.retain(|it| ports.contains(&it.address.port()));
    let is_seen = |port: &u16| listeners.iter().any(|it| it.address.port() == *port);
    let holders: Vec<_> = listeners.iter().filter_map(|it| Process::of(it.pid?)).collect();
    ports.iter().all(is_seen).then(|| cpu_time(&holders))
}

fn sorted(mut listeners: Vec<Listener>) -> Vec<Listener> {
    listeners.sort_by_key(|listener| (listener.address.port(), listener.address, listener.id));
    listeners.dedup_by_key(|listener| (listener.address, listener.id));
    listeners
}

/// Binds as a server would, but never listens, so that no readiness probe mistakes it for one.
fn try_bind(address: SocketAddr) -> Result<(), Errno> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = native::socket(family, SocketType::STREAM)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    bind(&socket, &address)
}
