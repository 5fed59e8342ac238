//! Asks one listener for its front page, by HTTP or HTTPS, and again where that may help.

use std::{
    cell::{Cell, RefCell},
    future::pending,
    net::{Shutdown, SocketAddr},
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{
    net::TcpStream,
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    content::Content,
    mention::PrintedUrl,
    monitor::Monitor,
    target::{Sockets, Target},
};
use crate::{
    http::{self, Failure, Response, Url},
    os,
};

/// How long a 503 counts as a loading page.
pub const LONGEST_LOADING: Duration = Duration::from_secs(15);
/// How long a port whose URL was not printed is given for its answer.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_millis(50);
const RETRY_WHILE_LOADING: Duration = Duration::from_millis(150);
/// A forwarder with no server behind it closes a connection sooner than this, on a busy machine too.
const HANG_UP_WAIT: Duration = Duration::from_millis(500);
const QUEUE_INTERVAL: Duration = Duration::from_millis(200);
/// How long a silent server is held where the system does not show whether others wait for it.
const LONGEST_BLIND_HOLD: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Answered(Reply),
    /// A forwarder closes every connection at once, since nothing is behind it yet.
    HungUp,
    Failed(Failure),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    pub url: String,
    pub content: Content,
}

/// Dropping it closes its connection.
pub struct Request {
    progress: Rc<Progress>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Progress {
    outcome: RefCell<Option<Outcome>>,
    /// When the first 503 came.
    loading_since: Cell<Option<Instant>>,
    /// When [`Request::repeat`] was called, until its answer has come.
    repeated_at: Cell<Option<Instant>>,
    repeats: Notify,
    is_superseded: Cell<bool>,
}

/// Whom to ask, and what is known of them.
pub struct Recipient {
    pub sockets: Rc<Sockets>,
    pub printed: Option<PrintedUrl>,
    pub is_forwarder: bool,
}

/// The task behind a [`Request`].
struct Sender {
    to: Recipient,
    progress: Rc<Progress>,
}

impl Request {
    pub fn begin(monitor: Rc<Monitor>, recipient: Recipient) -> Self {
        let (progress, mut task) = (Rc::new(Progress::default()), JoinSet::new());
        let sender = Sender { to: recipient, progress: progress.clone() };
        task.spawn_local(async move { sender.ask_until_known(&monitor).await });
        Self { progress, _task: task }
    }

    /// Lets it finish undisturbed by the request that takes its place, and ask no more.
    pub fn into_superseded(self) -> Self {
        self.progress.is_superseded.set(true);
        self
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.progress.outcome.borrow().clone()
    }

    /// Whether a 503 would still be taken for a loading page.
    pub fn may_be_loading(&self) -> bool {
        self.progress.may_be_loading()
    }

    /// Asks again a server that stayed at 503. Unprompted, that would fill its log.
    pub fn repeat(&self) {
        if self.progress.is_unavailable() && !self.may_be_loading() {
            self.progress.repeated_at.update(|at| at.or(Some(Instant::now())));
            self.progress.repeats.notify_one();
        }
    }

    /// For how long the answer to [`Request::repeat`] has been awaited.
    pub fn repeating_for(&self) -> Option<Duration> {
        self.progress.repeated_at.get().map(|at| at.elapsed())
    }
}

impl Progress {
    fn may_be_loading(&self) -> bool {
        self.loading_since.get().is_none_or(|since| since.elapsed() < LONGEST_LOADING)
    }

    fn is_unavailable(&self) -> bool {
        let outcome = self.outcome.borrow();
        matches!(*outcome, Some(Outcome::Answered(Reply { content: Content::Unavailable, .. })))
    }
}

impl Sender {
    async fn ask_until_known(&self, monitor: &Monitor) {
        let progress = &self.progress;
        let targets = self.to.sockets.targets(self.to.printed.as_ref()).await;
        let began = Instant::now();
        let mut has_asked_again = false;
        while !progress.is_superseded.get() {
            let asked = {
                let _connection = monitor.task.idle.own_connection();
                self.ask(&targets).await
            };
            let (outcome, answer) = match asked {
                Ok((reply, answer)) => (Outcome::Answered(reply), Some(answer)),
                Err(Failure::Closed) if self.to.is_forwarder && hangs_up(&targets).await => {
                    (Outcome::HungUp, None)
                }
                // The server behind it may have come up just after the request was turned away.
                Err(Failure::Closed) if self.to.is_forwarder && !has_asked_again => {
                    has_asked_again = true;
                    continue;
                }
                Err(failure) => (Outcome::Failed(failure), None),
            };
            let may_change = match &outcome {
                Outcome::Answered(_)
                | Outcome::Failed(Failure::NotHttp | Failure::TlsUnsupported) => false,
                Outcome::HungUp => self.to.printed.is_some() || began.elapsed() < LONGEST_WAIT,
                Outcome::Failed(_) => self.to.printed.is_some(),
            };
            // A loading page may drop a connection as it makes way for the application.
            if answer.is_some() || !progress.is_unavailable() {
                progress.outcome.replace(Some(outcome));
            }
            progress.repeated_at.take();
            monitor.schedule.wake();
            if let Some(answer) = answer {
                answer.body(0).await;
            }
            if progress.is_unavailable() {
                progress.loading_since.update(|since| since.or(Some(Instant::now())));
                if progress.may_be_loading() {
                    sleep(RETRY_WHILE_LOADING.max(began.elapsed().min(LONGEST_LOADING) / 30)).await;
                } else {
                    progress.repeats.notified().await;
                }
            } else if may_change {
                sleep(RETRY.max(began.elapsed() / 20)).await;
            } else {
                return;
            }
        }
    }

    async fn ask(&self, targets: &[Target]) -> Result<(Reply, Response), Failure> {
        for target in targets {
            match self.ask_by_either_scheme(target).await {
                Err(Failure::Refused) => {}
                result => return result,
            }
        }
        Err(Failure::Refused)
    }

    /// Servers print `http` for a port that speaks TLS, and the reverse behind a proxy.
    async fn ask_by_either_scheme(&self, target: &Target) -> Result<(Reply, Response), Failure> {
        let is_https = self.to.printed.as_ref().is_some_and(|url| url.scheme == "https");
        let [first, second] = if is_https { ["https", "http"] } else { ["http", "https"] };
        let needs_tls = |reply: &Reply| reply.content == Content::NeedsTls;
        match self.ask_by(first, target).await {
            Ok((reply, answer)) if needs_tls(&reply) && !is_https => {
                self.ask_by(second, target).await.or(Ok((reply, answer)))
            }
            Err(failure @ (Failure::Closed | Failure::NotHttp | Failure::Other(_))) => {
                let result = self.ask_by(second, target).await;
                // A plain server that came up between the two requests may answer the second one.
                result.ok().filter(|(reply, _)| !is_https || !needs_tls(reply)).ok_or(failure)
            }
            result => result,
        }
    }

    async fn ask_by(&self, scheme: &str, target: &Target) -> Result<(Reply, Response), Failure> {
        let port = target.address.port();
        let path = self.to.printed.as_ref().map_or("", |url| &url.path);
        let text = format!("{scheme}://{}:{port}{path}", target.host);
        // A token in the query may be good for one use only.
        let url: Url =
            text.split('?').next().and_then(|it| it.parse().ok()).ok_or(Failure::Refused)?;
        let (stream, handle) = connect(target.address).await.map_err(|it| Failure::from(&it))?;
        let mut answer = tokio::select! {
            answer = http::get_on(stream, &url) => answer?,
            _ = timeout(LONGEST_WAIT, release_when_needed(handle, port, &self.progress)), if self.to.printed.is_none() => {
                return Err(Failure::TimedOut);
            }
        };
        let content = Content::of(&mut answer, port).await;
        Ok((Reply { url: text, content }, answer))
    }
}

/// A connection, and a second handle on it.
async fn connect(address: SocketAddr) -> std::io::Result<(TcpStream, std::net::TcpStream)> {
    let stream = http::connect_to(address).await?.into_std()?;
    let handle = stream.try_clone()?;
    Ok((TcpStream::from_std(stream)?, handle))
}

/// Ends our half of a connection once another client waits behind it. Never returns.
///
/// A server that takes one client at a time, and is not an HTTP server, would else wait for more
/// from us for ever. Doing this at once would make many HTTP servers drop a slow answer.
async fn release_when_needed(connection: std::net::TcpStream, port: u16, progress: &Progress) {
    let began = Instant::now();
    let is_needed = || match os::waiting_clients(port) {
        // Our own connection is in the queue too until it is accepted.
        Some(waiting) => {
            waiting > 0 && os::connections_to(&[port]).iter().filter(|it| it.open).count() > 1
        }
        None => began.elapsed() >= LONGEST_BLIND_HOLD,
    };
    sleep(QUEUE_INTERVAL).await;
    while !is_needed() {
        sleep(QUEUE_INTERVAL).await;
    }
    if !progress.is_superseded.get() {
        let _ = connection.shutdown(Shutdown::Write);
    }
    pending().await
}

/// Whether a connection is closed before anything was sent on it.
async fn hangs_up(targets: &[Target]) -> bool {
    for target in targets {
        if let Ok(stream) = http::connect_to(target.address).await {
            return matches!(
                timeout(HANG_UP_WAIT, stream.peek(&mut [0])).await,
                Ok(Ok(0) | Err(_))
            );
        }
    }
    false
}
