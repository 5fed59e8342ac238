//! A run's place in its queue, with the socket on which the jobs behind it wait.

use std::{future::pending, io};

use tokio::{io::AsyncReadExt, task::JoinSet};

use super::run_config::QueueConfig;
use crate::{
    os::{self, Socket},
    store::{HeldPlace, Place, Queue, QueuedJob, Record, Store},
    text::some_of,
};

/// The places that a job and the jobs that started it hold, outermost first.
pub const PLACES_VARIABLE: &str = "TASKWARD_QUEUE_PLACES";
pub const SOCKET: &str = "socket";

/// A run's place in its queue.
pub struct Membership {
    queue: Queue,
    pub slots: usize,
    pub job: QueuedJob,
    pub held: HeldPlace,
    /// Keeps the connections of those who wait behind it.
    waiters: JoinSet<()>,
}

/// The places ahead of a job.
#[derive(PartialEq)]
pub struct Ahead {
    pub live: Vec<Place>,
    /// Their keepers were killed, and their processes may still run.
    pub abandoned: Vec<Place>,
}

impl Membership {
    pub fn place_id(&self) -> &str {
        self.held.place.id()
    }

    /// `inherited` is the value of [`PLACES_VARIABLE`] for the caller that started the task.
    pub fn join(
        store: &Store,
        record: &Record,
        inherited: &str,
        config: QueueConfig,
    ) -> io::Result<Self> {
        // A job that waits for a job in its own queue would wait for ever. So the jobs that it starts
        // take turns in its slot.
        let mut outer = inherited.split(' ').rev().filter_map(|id| store.place(id));
        let parent =
            outer.find(|it| it.is_held() && it.job().is_some_and(|job| job.queue == config.name));
        let queue = parent.as_ref().map_or_else(|| store.queue(&config.name), Place::inner_queue);
        let slots = if parent.is_some() { 1 } else { config.slots.max(1) };
        let (name, project) = (record.name.clone(), record.project.clone());
        let job = QueuedJob { queue: config.name, name, project, run: None };
        let held = queue.join(&job, &record.marker)?;
        Ok(Self { waiters: accept_waiters(&held.place)?, queue, slots, job, held })
    }

    pub fn ahead(&self) -> io::Result<Ahead> {
        let mut ahead = Ahead { live: Vec::new(), abandoned: Vec::new() };
        for place in self.queue.ahead_of(&self.held.place)? {
            match place.occupant() {
                Some(occupant) => ahead.live.push(occupant),
                None if place.may_have_processes() => ahead.abandoned.push(place),
                None => place.discard(),
            }
        }
        Ok(ahead)
    }

    /// A new socket closes the connections to the old one.
    pub fn wake_those_behind(&mut self) -> io::Result<()> {
        self.waiters = accept_waiters(&self.held.place)?;
        Ok(())
    }

    /// Such as "a slot in the queue heavy (place 2; held by build)".
    pub fn describe_wait(&self, live: &[Place]) -> String {
        let holder = |place: &Place| match place.job() {
            Some(job) if job.project == self.job.project => job.name.to_string(),
            Some(job) => format!("{} in {}", job.name, job.project.display()),
            None => "a job".into(),
        };
        let holders = some_of(live.iter().take(self.slots).map(holder));
        let place = live.len() + 1 - self.slots;
        format!("a slot in the queue {} (place {place}; held by {holders})", self.job.queue)
    }
}

/// Keeps each connection to the place's socket open, until its other end or the result is dropped.
pub fn accept_waiters(place: &Place) -> io::Result<JoinSet<()>> {
    let (listener, mut accepting) = (os::bind_in(place.path(), SOCKET)?, JoinSet::new());
    accepting.spawn_local(async move {
        let mut connections = JoinSet::new();
        while let Ok((connection, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn_local(until_closed(connection));
        }
        // A connection that cannot be accepted still closes with the socket.
        pending().await
    });
    Ok(accepting)
}

pub async fn until_closed(mut connection: Socket) {
    let _ = connection.read(&mut [0]).await;
}
