//! How long a task has had no output, no connection and no call.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use crate::os;

/// A server logs a request a moment after it has answered.
const ACCESS_LOG_LAG: Duration = Duration::from_millis(50);

pub struct Idle {
    active_at: Cell<Instant>,
    called_at: Cell<Instant>,
    open_calls: Cell<usize>,
    own_connections: Cell<usize>,
    /// The peers at the last check. A closed connection stays listed for a minute, which is how
    /// one that came and went between two checks is seen.
    peers: RefCell<Vec<u16>>,
    /// The processor time of the listening processes at the last check, where that is needed.
    work: Cell<Option<Duration>>,
}

/// A call that is being answered.
pub struct Call<'a>(&'a Idle);

/// A request of the keeper's own that awaits its answer, and does not count as a use.
pub struct OwnConnection<'a>(&'a Idle);

impl Idle {
    pub fn new() -> Self {
        Self {
            active_at: Cell::new(Instant::now()),
            called_at: Cell::new(Instant::now()),
            open_calls: Cell::new(0),
            own_connections: Cell::new(0),
            peers: RefCell::default(),
            work: Cell::new(None),
        }
    }

    pub fn note_activity(&self) {
        self.active_at.set(Instant::now());
    }

    pub fn call(&self) -> Call<'_> {
        self.open_calls.update(|count| count + 1);
        Call(self)
    }

    pub fn own_connection(&self) -> OwnConnection<'_> {
        self.own_connections.update(|count| count + 1);
        OwnConnection(self)
    }

    pub fn measure(&self, ports: &[u16]) -> Duration {
        self.check_connections(ports);
        match self.open_calls.get() {
            0 => self.active_at.get().max(self.called_at.get()).elapsed(),
            _ => Duration::ZERO,
        }
    }

    /// Runs one of the keeper's own probes, whose connection and log line do not count as a use.
    pub async fn ignoring<T>(&self, ports: &[u16], probe: impl Future<Output = T>) -> T {
        self.check_connections(ports);
        let active_at = self.active_at.get();
        let outcome = probe.await;
        tokio::time::sleep(ACCESS_LOG_LAG).await;
        self.check_connections(ports);
        self.active_at.set(active_at);
        outcome
    }

    fn check_connections(&self, ports: &[u16]) {
        let connections = os::connections_to(ports);
        let known = self.peers.replace(connections.iter().map(|it| it.peer_port).collect());
        let mut open = connections.iter().filter(|it| it.open);
        // Without their peers, our own connections cannot be told from others.
        let is_in_use =
            open.clone().count() > self.own_connections.get() || open.any(|it| it.peer_port == 0);
        let was_used = connections.iter().any(|it| !it.open && !known.contains(&it.peer_port));
        if self.may_have_missed_a_connection(ports) || is_in_use || was_used {
            self.note_activity();
        }
    }

    /// Without the system's own table of sockets, a connection between two checks leaves no trace.
    /// Only a server that has done no work at all is then known to have had none.
    fn may_have_missed_a_connection(&self, ports: &[u16]) -> bool {
        if ports.is_empty() || os::sees_every_listener() {
            return false;
        }
        let work = os::work_of_listeners(ports);
        self.work.replace(work) != work || work.is_none()
    }
}

impl Drop for OwnConnection<'_> {
    fn drop(&mut self) {
        self.0.own_connections.update(|count| count - 1);
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.0.open_calls.update(|count| count - 1);
        self.0.called_at.set(Instant::now());
    }
}
