//! The other side of the socket: launching a keeper, asking it, and following its task.

use std::{
    env,
    io::{self, ErrorKind},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Command, Stdio},
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    time::{sleep, timeout},
};

use super::protocol::{Interest, Launch, Reply, Request, encode};
use crate::{
    error::{Error, ErrorCode, Result},
    os,
    store::{Record, TaskDir, TaskLock},
};

/// A keeper that is silent for this long may have been suspended.
const SILENCE: Duration = Duration::from_secs(1);
/// One that is silent for this long, where it should answer at once, is given up on.
const PATIENCE: Duration = Duration::from_secs(9);
/// How often the files are read where the socket cannot be used, as in a sandbox.
const POLL: Duration = Duration::from_millis(50);

/// Starts a keeper and returns its first record, or `None` if another keeper got there first.
pub async fn launch(launch: &Launch, lock: &TaskLock) -> Result<Option<Record>> {
    if !super::CAN_KEEP.load(Ordering::Relaxed) {
        return Err(Error::internal(
            "this program cannot start tasks; call taskward::init() first in its main",
        ));
    }
    let failure = |cause: io::Error| match cause.kind() {
        ErrorKind::PermissionDenied => sandboxed("start a keeper", &cause),
        _ => Error::io("start a keeper", &cause),
    };
    let mut link = Link::new(spawn_keeper(lock).map_err(failure)?);
    let reply = timeout(PATIENCE, resuming(lock.task_dir(), link.exchange(launch))).await;
    match reply.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())).map_err(failure)? {
        Some(reply) => reply.into_record(),
        None => Err(Error::internal("the keeper ended before it answered; try again")),
    }
}

fn spawn_keeper(lock: &TaskLock) -> io::Result<UnixStream> {
    /// The first shows whose descendant the keeper is; the others are for its own use.
    const KEPT: [&str; 4] = [os::MARKER_VARIABLE, os::PORTABLE_VARIABLE, "HOME", "TMPDIR"];
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let mut intermediate = Command::new(os::own_program()?)
        .arg0("taskward")
        .arg(os::KEEPER_ARGUMENT)
        .env_clear()
        .envs(KEPT.iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .stdin(OwnedFd::from(theirs))
        .stdout(lock.share()?)
        .stderr(Stdio::null())
        .spawn()?;
    tokio::task::spawn_blocking(move || intermediate.wait());
    ours.set_nonblocking(true)?;
    UnixStream::from_std(ours)
}

/// The task's record. A keeper writes an unreadable one again.
pub async fn current(dir: &TaskDir) -> Result<Option<Record>> {
    match dir.read() {
        Err(error) => match ask(dir, &Request::Republish).await.and_then(Reply::into_record) {
            Ok(Some(record)) => Ok(Some(record)),
            _ => Err(error),
        },
        record => record,
    }
}

/// The record after a fresh look at the task's listeners, since the last may be seconds old.
///
/// Where the keeper is gone or out of reach, as in a sandbox, the file has to do.
pub async fn look(dir: &TaskDir) -> Result<Option<Record>> {
    match ask(dir, &Request::Look).await.and_then(Reply::into_record) {
        Ok(Some(record)) => Ok(Some(record)),
        _ => dir.read(),
    }
}

/// Makes one request that the keeper answers at once. `Reply::Gone` if there is no keeper.
pub async fn ask(dir: &TaskDir, request: &Request) -> Result<Reply> {
    let failure = |cause: io::Error| match cause.kind() {
        ErrorKind::PermissionDenied => sandboxed("reach the task's keeper", &cause),
        _ => Error::io("reach the task's keeper", &cause),
    };
    let Some(mut link) = Link::connect(dir).await.map_err(failure)? else {
        return Ok(Reply::Gone);
    };
    let reply = timeout(PATIENCE, resuming(dir, link.exchange(request))).await.map_err(|_| {
        Error::internal("the task's keeper does not answer; the machine may be overloaded")
    })?;
    Ok(reply.map_err(failure)?.unwrap_or(Reply::Gone))
}

/// Awaits what only a keeper that is awake can give.
async fn resuming<T>(dir: &TaskDir, answer: impl Future<Output = T>) -> T {
    let mut answer = std::pin::pin!(answer);
    let began = Instant::now();
    loop {
        // The longer a wait has lasted, the more rarely it costs a wake-up.
        match timeout(SILENCE.max(began.elapsed() * 3), &mut answer).await {
            Ok(answer) => return answer,
            Err(_) => dir.resume_keeper(),
        }
    }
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
    dir: TaskDir,
    record: Record,
    link: Option<Link>,
}

impl Follower {
    pub fn new(dir: TaskDir, record: Record) -> Self {
        Self { dir, record, link: None }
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
            None => Link::connect(&self.dir).await.ok().flatten(),
        };
        if let Some(mut link) = link
            && let Ok(Some(Reply::Done { record, .. })) =
                resuming(&self.dir, link.exchange(&request)).await
        {
            self.link = Some(link);
            return self.adopt(Some(*record)).map(drop);
        }
        if !self.adopt(self.dir.read()?)? {
            sleep(POLL).await;
            self.adopt(self.dir.read()?)?;
        }
        Ok(())
    }

    /// Whether `record` is news.
    fn adopt(&mut self, record: Option<Record>) -> Result<bool> {
        // A namesake that was started after a purge has another log, and numbers its runs anew.
        let Some(record) = record.filter(|it| it.log.id == self.record.log.id) else {
            let message = format!("{} was purged meanwhile", self.record.name);
            return Err(Error::new(ErrorCode::NotFound, message));
        };
        let is_news = (record.revision, record.state) != (self.record.revision, self.record.state);
        self.record = record;
        Ok(is_news)
    }
}

pub(super) fn sandboxed(action: &str, cause: &io::Error) -> Error {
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
    async fn connect(dir: &TaskDir) -> io::Result<Option<Self>> {
        match os::connect_in(dir.path(), TaskDir::SOCKET).await {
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
