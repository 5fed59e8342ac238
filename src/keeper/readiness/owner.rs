//! What the program behind a listener tells of it.

use super::purpose::Purpose;
use crate::os::{Listener, Process};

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
/// Programs that listen in another server's place, whether or not that is up.
const FORWARDERS: [&str; 8] =
    ["docker-proxy", "gvproxy", "kubectl", "pasta", "rootlessport", "slirp4netns", "socat", "ssh"];
/// Runtimes that open ports of the system's choosing for their own management.
const MANAGED_RUNTIMES: [&str; 2] = ["beam.smp", "java"];

pub struct Owner {
    /// `None` for a socket outside the run's tree, such as a container's.
    pub process: Option<Process>,
    /// What its arguments and variables say of the port, if they name it.
    pub purpose: Option<Purpose>,
    pub is_forwarder: bool,
    pub is_managed_runtime: bool,
    /// It is a well-known server that must be sent nothing.
    pub is_not_http: bool,
}

impl Owner {
    /// `command` is the task's, which names the server behind a forwarder.
    pub fn of(listener: &Listener, members: &[Process], command: &str) -> Self {
        let port = listener.address.port();
        let process = members.iter().find(|it| Some(it.pid) == listener.pid).cloned();
        let name = process.as_ref().map(Process::name);
        let is_among = |names: &[&str]| name.as_deref().is_some_and(|name| names.contains(&name));
        let is_forwarder = process.is_none() || is_among(&FORWARDERS);
        Self {
            purpose: process.as_ref().and_then(|it| Purpose::in_process(it, port)),
            is_forwarder,
            is_managed_runtime: is_among(&MANAGED_RUNTIMES),
            is_not_http: if is_forwarder {
                NOT_HTTP_PORTS.contains(&port) || command.split([' ', '/']).any(is_not_http)
            } else {
                name.as_deref().is_some_and(is_not_http)
            },
            process,
        }
    }

    /// Whether the run has a process that is neither above nor below this one, and so may be
    /// bringing up another server.
    pub fn has_sibling_among(&self, members: &[Process]) -> bool {
        let Some(process) = &self.process else { return false };
        let (above, name) = (process.ancestors(), process.name());
        // The workers of one server share its socket, and any of them may be taken for the owner.
        let is_same_database = |other: &Process| self.is_not_http && other.name() == name;
        members.iter().any(|other| {
            other != process
                && !above.contains(&other.pid)
                && !other.ancestors().contains(&process.pid)
                && !is_same_database(other)
                && other.is_alive()
        })
    }
}

/// Whether `program` is a well-known server that must be sent nothing.
pub fn is_not_http(program: &str) -> bool {
    program != "postgrest" && NOT_HTTP_PROGRAMS.iter().any(|known| program.starts_with(known))
}
