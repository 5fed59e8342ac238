//! The other side of the socket: launching a keeper, asking it, and following its task.

use std::{
    env,
    io::{self, ErrorKind},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Command, Stdio},
    time::Duration,
};

use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    time::{sleep, timeout},
};

use super::protocol::{Interest, Launch, Reply, Request, encode};
use crate::{
    error::{Error, Result},
    os,
    store::{Record, Slot},
    task::Signal,
};

/// A keeper that is silent for this long may have been suspended.
const SILENCE: Duration = Duration::from_millis(1500);
const SILENCES_ALLOWED: usize = 6;
/// How often the files are read where the socket cannot be used, as in a sandbox.
const POLL: Duration = Duration::from_millis(50);

/// Starts a keeper and returns its first record, or `None` if another keeper got there first.
pub async fn launch(launch: &Launch) -> Result<Option<Record>> {
    let failure = |cause: io::Error| match cause.kind() {
        ErrorKind::PermissionDenied => sandboxed("start a keeper", &cause),
        _ => Error::io("start a keeper", &cause),
    };
    let mut link = Link::new(spawn_keeper().map_err(failure)?);
    let reply = timeout(SILENCE * SILENCES_ALLOWED as u32, link.exchange(launch)).await;
    match reply.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())).map_err(failure)? {
        Some(reply) => reply.into_record(),
        None => Err(Error::internal("the keeper ended before it answered; try again")),
    }
}

fn spawn_keeper() -> io::Result<UnixStream> {
    /// The first shows whose descendant the keeper is; the others are for its own use.
    const KEPT: [&str; 4] = [os::MARKER_VARIABLE, os::PORTABLE_VARIABLE, "HOME", "TMPDIR"];
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let mut intermediate = Command::new(os::own_program()?)
        .arg0("taskward")
        .arg(os::KEEPER_ARGUMENT)
        .env_clear()
        .envs(KEPT.iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    tokio::task::spawn_blocking(move || intermediate.wait());
    ours.set_nonblocking(true)?;
    UnixStream::from_std(ours)
}

/// The task's record. A keeper writes an unreadable one again.
pub async fn current(slot: &Slot) -> Result<Option<Record>> {
    match slot.read() {
        Err(error) => match ask(slot, &Request::Republish).await.and_then(Reply::into_record) {
            Ok(Some(record)) => Ok(Some(record)),
            _ => Err(error),
        },
        record => record,
    }
}

/// Makes one request that the keeper answers at once. `Reply::Gone` if there is no keeper.
pub async fn ask(slot: &Slot, request: &Request) -> Result<Reply> {
    let failure = |cause: io::Error| match cause.kind() {
        ErrorKind::PermissionDenied => sandboxed("reach the task's keeper", &cause),
        _ => Error::io("reach the task's keeper", &cause),
    };
    let Some(mut link) = Link::connect(slot).await.map_err(failure)? else {
        return Ok(Reply::Gone);
    };
    let mut exchange = std::pin::pin!(link.exchange(request));
    for _ in 0..SILENCES_ALLOWED {
        match timeout(SILENCE, &mut exchange).await {
            Ok(reply) => return Ok(reply.map_err(failure)?.unwrap_or(Reply::Gone)),
            Err(_) => resume_keeper(slot),
        }
    }
    Err(Error::internal("the task's keeper does not answer; the machine may be overloaded"))
}

impl Reply {
    /// `None` if the keeper is gone.
    pub fn into_record(self) -> Result<Option<Record>> {
        match self {
            Self::Done { record, .. } => Ok(Some(*record)),
            Self::Refused(error) => Err(error),
            Self::Gone => Ok(None),
        }
    }
}

/// Follows one task, across restarts and keepers, and misses no change.
pub struct Follower {
    slot: Slot,
    record: Record,
    link: Option<Link>,
}

impl Follower {
    pub fn new(slot: Slot, record: Record) -> Self {
        Self { slot, record, link: None }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn into_record(self) -> Record {
        self.record
    }

    /// Returns when something may have changed since [`Follower::record`]. Safe to cancel.
    pub async fn changed(&mut self, interest: Interest) -> Result<()> {
        let request = Request::Await {
            revision: self.record.revision,
            log_end: if let Interest::Output(offset) = interest { Some(offset) } else { None },
            eager: interest == Interest::Readiness,
        };
        // Taken out, so that a cancelled exchange leaves no answer behind for the next one.
        let link = match self.link.take() {
            Some(link) => Some(link),
            None => Link::connect(&self.slot).await.ok().flatten(),
        };
        if let Some(mut link) = link
            && let Ok(Some(Reply::Done { record, .. })) = link.exchange(&request).await
        {
            (self.record, self.link) = (*record, Some(link));
            return Ok(());
        }
        if !self.reread()? {
            sleep(POLL).await;
            self.reread()?;
        }
        Ok(())
    }

    /// Wakes the keeper if someone has suspended it.
    pub fn nudge(&self) {
        resume_keeper(&self.slot);
    }

    /// Whether the file has news.
    fn reread(&mut self) -> Result<bool> {
        let Some(record) = self.slot.read()? else {
            let message = format!("{} was purged meanwhile", self.record.name);
            return Err(Error::new(crate::error::ErrorCode::NotFound, message));
        };
        let is_news = (record.revision, record.state) != (self.record.revision, self.record.state);
        self.record = record;
        Ok(is_news)
    }
}

fn resume_keeper(slot: &Slot) {
    if let Some(keeper) = slot.read().ok().flatten().and_then(|record| record.keeper) {
        let _ = keeper.signal(Signal::CONT.number());
    }
}

fn sandboxed(action: &str, cause: &io::Error) -> Error {
    Error::internal(format!(
        "cannot {action}: {cause}; this shell seems to be in a sandbox that denies Unix sockets, \
         so use taskward's MCP tools, or run the command outside it"
    ))
}

struct Link(BufReader<UnixStream>);

impl Link {
    fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    /// `None` if nobody listens.
    async fn connect(slot: &Slot) -> io::Result<Option<Self>> {
        match os::connect_in(slot.dir(), Slot::SOCKET).await {
            Ok(stream) => Ok(Some(Self::new(stream))),
            Err(error) if is_absence(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `None` if the keeper went away.
    async fn exchange(&mut self, message: &impl Serialize) -> io::Result<Option<Reply>> {
        let mut line = Vec::new();
        let exchange = async {
            self.0.write_all(&encode(message)).await?;
            self.0.read_until(b'\n', &mut line).await
        };
        match exchange.await {
            Err(error) if !is_absence(&error) => Err(error),
            _ if line.ends_with(b"\n") => Ok(Some(serde_json::from_slice(&line)?)),
            _ => Ok(None),
        }
    }
}

fn is_absence(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotConnected, NotFound};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | NotConnected
    )
}
