//! The listeners on a declared port whose process is not the run's, or cannot be seen.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use super::owner;
use crate::os::{self, LOCALHOST, Listener, Process};

const CONNECT_INTERVAL: Duration = Duration::from_millis(250);
/// On macOS a search goes through every process, so a vain one is followed by a pause this many
/// times as long.
const PAUSE_PER_SEARCH: u32 = 8;

pub struct DeclaredPort {
    pub port: u16,
    /// Other servers had the port on these addresses before the run began.
    taken: Vec<SocketAddr>,
    /// A listener that the system does not list, and that accepted a connection.
    unlisted: Option<SocketAddr>,
    connected_at: Instant,
    next_search: Instant,
}

impl DeclaredPort {
    /// This must be called before the run can have opened the port.
    pub fn new(port: u16) -> Self {
        let began = Instant::now();
        let taken = os::listeners_on(port).iter().map(|it| it.address).collect();
        let mut declared =
            Self { port, taken, unlisted: None, connected_at: began, next_search: began };
        declared.pause_after_search(began);
        declared
    }

    /// Whether another server has the port on some address.
    pub fn is_shared(&self) -> bool {
        !self.taken.is_empty()
    }

    pub fn listeners(&mut self, members: &[Process]) -> Vec<Listener> {
        let began = Instant::now();
        if began < self.next_search {
            return Vec::new();
        }
        let mut listed = os::listeners_on(self.port);
        self.taken.retain(|address| listed.iter().any(|it| it.address == *address));
        listed.retain(|it| !self.taken.contains(&it.address));
        if listed.is_empty() {
            listed.extend(self.unlisted(members).map(|address| Listener {
                address,
                id: 0,
                pid: None,
            }));
        }
        if listed.is_empty() {
            self.pause_after_search(began);
        }
        listed
    }

    fn pause_after_search(&mut self, began: Instant) {
        self.next_search =
            Instant::now() + (began.elapsed() * PAUSE_PER_SEARCH).min(CONNECT_INTERVAL);
    }

    /// A bind would find it with no connection made, but could take the port from under a server
    /// that is starting. So a bind only shows that a known listener is still there.
    fn unlisted(&mut self, members: &[Process]) -> Option<SocketAddr> {
        self.unlisted.take_if(|it| os::is_port_free_on(it.port(), &[it.ip()]));
        if self.unlisted.is_none() && self.connected_at.elapsed() >= CONNECT_INTERVAL {
            self.connected_at = Instant::now();
            // A database whose sockets can be read will be listed, and would log the connection.
            let will_be_listed =
                |it: &Process| owner::is_not_http(&it.name()) && !it.environment().is_empty();
            if !self.is_shared()
                && !members.iter().any(will_be_listed)
                && !os::sees_every_listener()
            {
                let mut addresses = LOCALHOST.iter().map(|&host| SocketAddr::new(host, self.port));
                self.unlisted = addresses.find(|&address| os::accepts_connections(address));
            }
        }
        self.unlisted
    }
}
