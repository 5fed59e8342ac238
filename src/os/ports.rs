//! TCP ports: who listens, who is connected, and which are free.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::{
    io::Errno,
    net::{AddressFamily, SocketType, bind, sockopt},
};

use super::{
    identity::Process,
    native::{self, platform},
    platform::{Connection, Listener},
};

/// The listeners of `processes`, by port. A shared one goes to the first process that has it.
pub fn listeners_of(processes: &[Process]) -> Vec<Listener> {
    let alive = processes.iter().filter(|process| process.is_alive());
    sorted(platform().listeners_of(&alive.map(|process| process.pid).collect::<Vec<_>>()))
}

/// The listeners on `port`, whoever owns them. On macOS, only this user's can be seen.
pub fn listeners_on(port: u16) -> Vec<Listener> {
    sorted(platform().listeners_on(port))
}

/// Whether nobody has `port` on any address. The remains of closed connections do not count.
pub fn is_port_free(port: u16) -> bool {
    // BSD lets a wildcard and a specific address share a port, so each kind is tried.
    let hosts: [IpAddr; 4] = [
        Ipv4Addr::UNSPECIFIED.into(),
        Ipv4Addr::LOCALHOST.into(),
        Ipv6Addr::UNSPECIFIED.into(),
        Ipv6Addr::LOCALHOST.into(),
    ];
    let is_taken = |host| try_bind(SocketAddr::new(host, port)) == Err(Errno::ADDRINUSE);
    listeners_on(port).is_empty()
        && (!hosts.into_iter().any(is_taken) || platform().has_only_closed_sockets(port))
}

/// The oldest process that listens on `port`, if this user may know. Scans the machine.
pub fn port_holder(port: u16) -> Option<Process> {
    let mut processes: Vec<_> = platform().pids().into_iter().filter_map(native::status).collect();
    processes.sort_by_key(|status| status.started);
    let pids: Vec<u32> = processes.iter().map(|status| status.pid).collect();
    let listeners = platform().listeners_of(&pids);
    Process::of(listeners.iter().find(|listener| listener.address.port() == port)?.pid?)
}

/// The connections to local `ports` that are open or, on Linux, closed within the last minute.
pub fn connections_to(ports: &[u16]) -> Vec<Connection> {
    if ports.is_empty() { Vec::new() } else { platform().connections_to(ports) }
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
