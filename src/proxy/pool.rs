//! Connections to tasks, which are kept for a moment between requests.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use http_body_util::{Either, Empty};
use hyper::{
    body::{Body, Bytes, Frame, Incoming, SizeHint},
    client::conn::http1::{self, SendRequest},
};
use hyper_util::rt::TokioIo;
use tokio::{task::spawn_local, time::sleep};

use crate::http::{self, Failure, Url};

/// A keeper counts an open connection as a use of its task, so an idle one must not last. This is
/// also less than the time after which servers close theirs.
const IDLE_LIFE: Duration = Duration::from_millis(500);

pub type Connection = SendRequest<RequestBody>;
pub type RequestBody = Either<Incoming, Empty<Bytes>>;

/// The idle connections for each label, the most recently used last.
#[derive(Default)]
pub struct Pool {
    idle: RefCell<HashMap<String, Vec<(Connection, Instant)>>>,
    has_timer: Cell<bool>,
}

/// The body of a task's response. When it is over, its connection goes back to the pool.
pub struct PooledBody {
    body: Incoming,
    lease: Option<(Rc<Pool>, String, Connection)>,
}

pub async fn connect(url: &Url) -> Result<Connection, Failure> {
    let stream = http::connect(url).await?;
    let _ = stream.set_nodelay(true);
    let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
    let (connection, driver) = handshake.await.map_err(|it| Failure::Other(it.to_string()))?;
    spawn_local(driver.with_upgrades());
    Ok(connection)
}

impl Pool {
    pub fn take(&self, label: &str) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        let connections = idle.get_mut(label)?;
        connections.retain(|(connection, _)| !connection.is_closed());
        // One that is not ready is still sending the body of its last request.
        let index = connections.iter().rposition(|(connection, _)| connection.is_ready())?;
        Some(connections.remove(index).0)
    }

    fn put(self: Rc<Self>, label: String, connection: Connection) {
        self.idle.borrow_mut().entry(label).or_default().push((connection, Instant::now()));
        if !self.has_timer.replace(true) {
            spawn_local(self.close_expired());
        }
    }

    /// Runs until the pool is empty.
    async fn close_expired(self: Rc<Self>) {
        while !self.idle.borrow().is_empty() {
            sleep(IDLE_LIFE / 4).await;
            self.idle.borrow_mut().retain(|_, connections| {
                connections.retain(|(_, since)| since.elapsed() < IDLE_LIFE);
                !connections.is_empty()
            });
        }
        self.has_timer.set(false);
    }
}

impl PooledBody {
    pub fn new(body: Incoming, pool: Rc<Pool>, label: String, connection: Connection) -> Self {
        Self { body, lease: Some((pool, label, connection)) }
    }
}

impl Body for PooledBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for PooledBody {
    /// If the body was not read to its end, hyper closes the connection, and the pool drops it.
    fn drop(&mut self) {
        if let Some((pool, label, connection)) = self.lease.take() {
            pool.put(label, connection);
        }
    }
}
