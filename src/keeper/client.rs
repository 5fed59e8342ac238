//! The other side of the socket: launching a keeper, asking it, and following its task.

use std::{
    env,
    io::{self, ErrorKind},
    path::Path,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::{Semaphore, SemaphorePermit},
    time::{sleep, timeout},
};

use super::protocol::{Interest, Launch, Reply, Request, encode};
use crate::{
    error::{Error, ErrorCode, Result},
    os::{self, Meter, Process, Socket},
    secrets::Secret,
    store::{Record, TaskDir, TaskLock},
    task::{Reason, Signal},
    terminal::HoldSize,
};

/// The longest wait for an answer that a keeper should give at once.
const REPLY_TIMEOUT: Duration = Duration::from_secs(9);
/// What a stop may take beyond the task's own timeouts, for the kill and for a busy machine.
const STOP_MARGIN: Duration = Duration::from_secs(20);
/// How often the files are read where the socket cannot be used, as in a sandbox.
const POLL: Duration = Duration::from_millis(50);

/// Followers may hold a quarter of this process's descriptors. Any further ones read the files.
static FOLLOWER_CONNECTIONS: LazyLock<Semaphore> = LazyLock::new(|| {
    let limit = os::files::open_limit().map_or(usize::MAX, |limit| limit as usize / 4);
    Semaphore::new(limit.min(Semaphore::MAX_PERMITS))
});

/// Whether this program, run again, would become a keeper rather than repeat its own work.
pub static CAN_KEEP: AtomicBool = AtomicBool::new(false);

/// Starts a keeper and returns its first record, or `None` if another keeper got there first.
pub async fn launch(launch: &Launch, lock: &TaskLock) -> Result<Option<Record>> {
    if !CAN_KEEP.load(Ordering::Relaxed) {
        return Err(Error::internal(
            "this program cannot start tasks; call taskward::init() first in its main",
        ));
    }
    let failure = |cause| socket_error("start a keeper", &cause);
    let dir = lock.task_dir();
    dir.forget_panic();
    let mut connection = Connection::new(spawn_keeper(lock, &launch.project).map_err(failure)?);
    let reply = timeout(REPLY_TIMEOUT, dir.resuming_keeper(connection.exchange(launch))).await;
    match reply.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())).map_err(failure)? {
        Some(line) => serde_json::from_slice::<Reply>(&line)
            .map_err(|cause| failure(cause.into()))?
            .into_record(),
        None => Err(Error::internal(match dir.last_panic() {
            Some((_, cause)) => {
                format!("cannot start {}: {}", launch.name, Reason::KeeperPanicked(cause))
            }
            None => "the keeper ended before it answered; try again".into(),
        })),
    }
}

fn spawn_keeper(lock: &TaskLock, project: &Path) -> io::Result<Socket> {
    /// The first shows whose descendant the keeper is; the others are for its own use.
    const KEPT: [&str; 4] = [os::MARKER_VARIABLE, os::PORTABLE_VARIABLE, "HOME", "TMPDIR"];
    let (ours, theirs) = os::socket_pair()?;
    let mut command = os::detached_command()?;
    command.env_clear().envs(KEPT.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command.env(os::CLAIM_VARIABLE, lock.task_dir().claim_key().to_variable(project));
    os::spawn_detached(command, Some(theirs), lock.share()?.into())?;
    Ok(ours)
}

/// The task's record. If that is damaged, the task's keeper is asked to write it again.
pub async fn current(dir: &TaskDir) -> Result<Option<Record>> {
    if let Some(record) = unsaved_record(dir).await {
        return Ok(Some(record));
    }
    match dir.read() {
        Err(error) if dir.read_later_version().is_none() => {
            match ask(dir, &Request::Republish).await.and_then(Reply::into_record) {
                Ok(Some(record)) => Ok(Some(record)),
                _ => Err(error),
            }
        }
        record => record,
    }
}

/// The record as the keeper has it, if the keeper could not write it, as on a full disk.
pub async fn unsaved_record(dir: &TaskDir) -> Option<Record> {
    if !dir.is_record_outdated() {
        return None;
    }
    ask(dir, &Request::Describe).await.and_then(Reply::into_record).ok()?
}

/// The record after a fresh check of the task's listeners, since the last may be seconds old.
///
/// Where the keeper is gone or out of reach, as in a sandbox, the file has to do.
pub async fn look(dir: &TaskDir) -> Result<Option<Record>> {
    match ask(dir, &Request::Look).await.and_then(Reply::into_record) {
        Ok(Some(record)) => Ok(Some(record)),
        _ => dir.read(),
    }
}

/// A [`look`] that the keeper makes while its caller does other work.
pub struct PendingLook(Connection);

impl PendingLook {
    /// `None` if the keeper is gone or out of reach.
    pub async fn begin(dir: &TaskDir) -> Option<Self> {
        let mut connection = Connection::connect(dir).await.ok()??;
        connection.0.write_all(&encode(&Request::Look)).await.ok()?;
        Some(Self(connection))
    }

    /// The record after the look, unless it is older than `known` or the keeper did not give it.
    pub async fn finish(mut self, dir: &TaskDir, known: &Record) -> Option<Record> {
        let mut line = Vec::new();
        let reading = dir.resuming_keeper(self.0.0.read_until(b'\n', &mut line));
        timeout(REPLY_TIMEOUT, reading).await.ok()?.ok()?;
        let record = serde_json::from_slice::<Reply>(&line).ok()?.into_record().ok()??;
        (record.keeper == known.keeper && record.revision >= known.revision).then_some(record)
    }
}

/// What the task's keeper masks in its output. A keeper that is gone or too old masks nothing.
pub async fn secrets(dir: &TaskDir) -> Vec<Secret> {
    match ask(dir, &Request::Secrets).await {
        Ok(Reply::Secrets(secrets)) => secrets,
        _ => Vec::new(),
    }
}

/// A recent reading of the task's processor time, unless its keeper is out of reach or too old.
pub async fn cpu_baseline(dir: &TaskDir) -> Option<Meter> {
    match ask(dir, &Request::CpuBaseline).await {
        Ok(Reply::CpuBaseline(meter)) => Some(meter),
        _ => None,
    }
}

/// Tells the keeper that a person is attached, until this is dropped or the keeper has gone.
pub async fn stay_attached(dir: &TaskDir) {
    if let Ok(Some(mut connection)) = Connection::connect(dir).await {
        let _ = connection.exchange(&Request::Attach).await;
    }
}

/// The task's terminal gets its earlier size back when this is dropped.
pub struct HeldSize {
    _connection: Connection,
}

/// `None` if the keeper is gone, too old for this, or between two runs.
pub async fn hold_size(dir: &TaskDir, hold: HoldSize) -> Option<HeldSize> {
    let (mut connection, request) =
        (Connection::connect(dir).await.ok()??, Request::HoldSize(hold));
    let exchange = dir.resuming_keeper(connection.exchange(&request));
    let line = timeout(REPLY_TIMEOUT, exchange).await.ok()?.ok()??;
    serde_json::from_slice::<Reply>(&line).ok()?.into_record().ok()??;
    Some(HeldSize { _connection: connection })
}

/// Makes one request that the keeper answers at once. `Reply::Gone` if there is no keeper.
pub async fn ask(dir: &TaskDir, request: &Request) -> Result<Reply> {
    let Some(line) = send(dir, request).await? else { return Ok(Reply::Gone) };
    serde_json::from_slice(&line).map_err(|_| {
        Error::internal(format!(
            "cannot read the answer of the task's keeper: {}",
            Reason::LaterVersion
        ))
    })
}

/// Stops the task of `record`, and waits until its keeper has gone. This needs to understand no
/// answer, so it works with a keeper of any version.
pub async fn stop_keeper(
    dir: &TaskDir,
    record: &Record,
    reason: Reason,
    signal: Option<Signal>,
) -> Result<()> {
    send(dir, &Request::Stop { reason, signal }).await?;
    let began = Instant::now();
    while dir.has_keeper()? {
        if began.elapsed() > 2 * record.spec().stop_timeout.duration() + STOP_MARGIN {
            return Err(Error::internal(format!("{} is still stopping; try again", record.name)));
        }
        sleep((began.elapsed() / 8).min(POLL)).await;
    }
    Ok(())
}

/// Makes a keeper whose socket cannot be reached stop its task, even if it is suspended.
pub fn ask_to_leave(keeper: &Process) {
    for signal in [Signal::TERM, Signal::CONT] {
        let _ = keeper.signal(signal.number());
    }
}

/// The line that the keeper answers, or `None` if there is no keeper.
async fn send(dir: &TaskDir, request: &Request) -> Result<Option<Vec<u8>>> {
    let failure = |cause| socket_error("reach the task's keeper", &cause);
    let Some(mut connection) = Connection::connect(dir).await.map_err(failure)? else {
        return Ok(None);
    };
    let line =
        timeout(REPLY_TIMEOUT, dir.resuming_keeper(connection.exchange(request))).await.map_err(
            |_| Error::internal("the task's keeper does not answer; the machine may be overloaded"),
        )?;
    line.map_err(failure)
}

impl Reply {
    /// `None` if the keeper is gone.
    pub fn into_record(self) -> Result<Option<Record>> {
        match self {
            Self::Done { record, .. } => Ok(Some(*record)),
            Self::Refused(error) => Err(error),
            Self::Gone | Self::Secrets(_) | Self::CpuBaseline(_) => Ok(None),
        }
    }
}

/// Follows one task, across restarts and keepers, and misses no change.
pub struct Follower {
    dir: TaskDir,
    record: Record,
    connection: Option<(Connection, SemaphorePermit<'static>)>,
}

impl Follower {
    pub fn new(dir: TaskDir, record: Record) -> Self {
        Self { dir, record, connection: None }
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
        // The connection is taken out, so that a cancelled exchange leaves no answer behind for the next one.
        let connection = match self.connection.take() {
            Some(connection) => Some(connection),
            None => self.connect().await,
        };
        if let Some((mut connection, permit)) = connection
            && let Ok(Some(line)) = self.dir.resuming_keeper(connection.exchange(&request)).await
            && let Ok(Reply::Done { record, .. }) = serde_json::from_slice(&line)
        {
            self.connection = Some((connection, permit));
            return self.update(Some(*record)).map(drop);
        }
        if !self.update(self.dir.read()?)? {
            sleep(POLL).await;
            self.update(self.dir.read()?)?;
        }
        Ok(())
    }

    async fn connect(&self) -> Option<(Connection, SemaphorePermit<'static>)> {
        let permit = FOLLOWER_CONNECTIONS.try_acquire().ok()?;
        Some((Connection::connect(&self.dir).await.ok()??, permit))
    }

    /// Takes the record from its file, without asking the keeper.
    pub fn reread(&mut self) -> Result<()> {
        self.update(self.dir.read()?).map(drop)
    }

    /// Stores `record`, and tells whether it differs from the last.
    fn update(&mut self, record: Option<Record>) -> Result<bool> {
        // A task of the same name that was started after a purge has another log, and numbers its runs anew.
        let Some(record) = record.filter(|it| it.log.id == self.record.log.id) else {
            let message = format!("{} was purged meanwhile", self.record.name);
            return Err(Error::new(ErrorCode::NotFound, message));
        };
        let has_changed =
            (record.revision, record.state) != (self.record.revision, self.record.state);
        self.record = record;
        Ok(has_changed)
    }
}

pub(super) fn socket_error(action: &str, cause: &io::Error) -> Error {
    if cause.kind() != ErrorKind::PermissionDenied {
        return Error::io(action, cause);
    }
    Error::internal(format!(
        "cannot {action}: {cause}; this shell seems to be in a sandbox that denies Unix sockets, \
         so use taskward's MCP tools, or run the command outside it"
    ))
}

struct Connection(BufReader<Socket>);

impl Connection {
    fn new(stream: Socket) -> Self {
        Self(BufReader::new(stream))
    }

    /// `None` if nobody listens.
    async fn connect(dir: &TaskDir) -> io::Result<Option<Self>> {
        match os::connect_in(dir.path(), TaskDir::SOCKET).await {
            Ok(stream) => Ok(Some(Self::new(stream))),
            Err(error) if is_keeper_gone(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Sends `message` and reads one line. `None` if the keeper went away.
    async fn exchange(&mut self, message: &impl Serialize) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        let exchange = async {
            self.0.write_all(&encode(message)).await?;
            self.0.read_until(b'\n', &mut line).await
        };
        match exchange.await {
            Err(error) if !is_keeper_gone(&error) => Err(error),
            _ => Ok(line.ends_with(b"\n").then_some(line)),
        }
    }
}

fn is_keeper_gone(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotConnected, NotFound};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | NotConnected
    )
}
