//! One `sh` on a host, on the standard streams of `ssh` or of the host's `exec`.
//!
//! All that it is told travels on its standard input, so no login shell parses any of it, and none
//! of it is in an argument list. Whatever it prints before a random mark is not ours, and is skipped.

use std::{io::ErrorKind, process::Stdio, time::Duration};

use memchr::memmem;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, Command},
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    hosts::{Connection, Host},
    shell::{JOBS_SCRIPT, path_word},
    ssh_errors,
};
use crate::{
    api::relay::{Greeting, PROTOCOL, VERSION},
    error::{Error, Result},
    logs::strip_escapes,
    os::{self, Process, Socket},
    task::Signal,
};

/// The host sends a heartbeat each second, so after this much silence another connection is tried.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(4);
/// How long the user's master connection gets to give a session, before a new login is tried too.
const MASTER_HEAD_START: Duration = Duration::from_secs(2);
/// The speed assumed of a poor connection. A large request gets a longer timeout to match.
const MIN_BYTES_PER_SECOND: u32 = 32 * 1024;
/// How long a process whose output has ended gets to say why.
const EXIT_WAIT: Duration = Duration::from_millis(300);
const MAX_REPLY_BYTES: usize = 1 << 30;
/// A login that is not interactive often lacks these on its `PATH`.
const DEFAULT_PROGRAM_PATHS: &str =
    r#"taskward "$HOME/.cargo/bin/taskward" "$HOME/.local/bin/taskward""#;

/// What answers on the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// taskward. Asking for it gives `Shell` where it is not installed.
    Relay,
    Shell,
}

/// Why there is no answer.
pub enum SessionError {
    /// The connection failed, for this reason. The request may or may not have arrived.
    Disconnected(String),
    Refused(Error),
}

impl From<Error> for SessionError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// Dropping it closes the host's input, which lets the host finish what it has begun.
pub struct Session {
    pub mode: Mode,
    /// What the relay's greeting said.
    pub has_channels: bool,
    /// Random, and known to the host's shell as `$mark`.
    pub mark: String,
    /// When the host last said anything.
    pub heard_at: Instant,
    stream: Socket,
    /// `ssh` or the host's `exec`. A channel of a shared session has none.
    child: Option<Child>,
    /// The end of the child's standard error.
    errors: watch::Receiver<Vec<u8>>,
    unread: Vec<u8>,
    silence_limit: Duration,
}

impl Session {
    /// A session of this process's own.
    pub async fn open(host: &Host, wanted: Mode, deadline: Instant) -> Result<Self, SessionError> {
        // After a change of networks a master connection hangs, possibly for hours.
        let past_master = async {
            sleep(MASTER_HEAD_START).await;
            host.has_master().await.then_some(())?;
            Self::log_in(host, Connection::New, wanted, deadline).await.ok()
        };
        tokio::select! {
            opened = Self::log_in(host, Connection::Usual, wanted, deadline) => opened,
            Some(session) = past_master => Ok(session),
        }
    }

    async fn log_in(
        host: &Host,
        connection: Connection,
        wanted: Mode,
        deadline: Instant,
    ) -> Result<Self, SessionError> {
        let mut session = Self::spawn(host.shell(connection).into())?;
        let mut unfinished = KillOnDrop(session.process());
        let greeted = timeout_at(deadline, session.greet(host, wanted)).await;
        unfinished.0 = None;
        match greeted {
            Ok(greeted) => greeted.map(|()| session),
            Err(_) => Err(session.give_up()),
        }
    }

    /// A channel of a shared session, unless that turns out to be cut or silent.
    pub async fn over_channel(stream: Socket, mode: Mode) -> Option<Self> {
        let mut session = Self { mode, ..Self::new(stream) };
        match mode {
            Mode::Relay => {
                session.has_channels = session.receive::<Greeting>().await.ok()?.has_channels;
            }
            Mode::Shell => session.mark = session.receive().await.ok()?,
        }
        Some(session)
    }

    fn new(stream: Socket) -> Self {
        Self {
            mode: Mode::Shell,
            has_channels: false,
            mark: unique_id(),
            heard_at: Instant::now(),
            stream,
            child: None,
            errors: watch::channel(Vec::new()).1,
            unread: Vec::new(),
            silence_limit: SILENCE_TIMEOUT,
        }
    }

    fn spawn(mut command: Command) -> Result<Self, SessionError> {
        let program = command.as_std().get_program().display().to_string();
        let failure = |cause| {
            SessionError::Disconnected(format!("cannot run {program} on this machine: {cause}"))
        };
        let (stream, theirs) = os::socket_pair().map_err(failure)?;
        command.stdin(theirs.try_clone().map_err(failure)?).stdout(theirs).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(failure)?;
        let (collected, errors) = watch::channel(Vec::new());
        if let Some(stderr) = child.stderr.take() {
            tokio::spawn(collect(stderr, collected));
        }
        Ok(Self { child: Some(child), errors, ..Self::new(stream) })
    }

    /// Nothing may follow the first line until it is answered: `sh` would read ahead.
    async fn greet(&mut self, host: &Host, wanted: Mode) -> Result<(), SessionError> {
        let programs = if wanted == Mode::Relay { program_words(host) } else { String::new() };
        let mark = self.mark.clone();
        let line = format!(
            "mark={mark}; for it in {programs}; do command -v \"$it\" >/dev/null && \
             echo \"$mark:relay\" && exec \"$it\" relay; done; echo \"$mark:shell\"\n"
        );
        self.send(line.as_bytes()).await?;
        // Connecting has a deadline instead.
        self.silence_limit = Duration::MAX;
        self.read_until(format!("{mark}:").as_bytes()).await?;
        if self.read_until(b"\n").await? != b"relay" {
            return self.send(JOBS_SCRIPT.as_bytes()).await;
        }
        self.mode = Mode::Relay;
        let name = &host.name;
        let fault = match self.receive::<Greeting>().await {
            Ok(Greeting { protocol: PROTOCOL, has_channels, .. }) => {
                self.has_channels = has_channels;
                return Ok(());
            }
            Ok(Greeting { protocol, version, .. }) if protocol > PROTOCOL => format!(
                "{name} has taskward {version}, which is too new for {VERSION}; upgrade taskward \
                 on this machine to {version}"
            ),
            Ok(Greeting { version, .. }) => format!(
                "{name} has taskward {version}, which is too old; upgrade it there to {VERSION}"
            ),
            Err(SessionError::Disconnected(reason)) if self.has_host_program_failed() => format!(
                "taskward on {name} does not answer `taskward relay` ({reason}); upgrade it there \
                 to {VERSION}, or correct the host's program"
            ),
            Err(fault) => return Err(fault),
        };
        Err(Error::internal(fault).into())
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), SessionError> {
        self.silence_limit =
            SILENCE_TIMEOUT + Duration::from_secs(bytes.len() as u64) / MIN_BYTES_PER_SECOND;
        match timeout(self.silence_limit, self.stream.write_all(bytes)).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(_)) => Err(self.closed().await),
            Err(_) => Err(self.give_up()),
        }
    }

    /// The next line that is such a message. A profile's background job may print others.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, SessionError> {
        loop {
            if let Ok(message) = serde_json::from_slice(&self.read_until(b"\n").await?) {
                return Ok(message);
            }
        }
    }

    /// All that comes before `delimiter`, which is consumed.
    pub async fn read_until(&mut self, delimiter: &[u8]) -> Result<Vec<u8>, SessionError> {
        let mut searched = 0;
        loop {
            if let Some(at) = memmem::find(&self.unread[searched..], delimiter) {
                let rest = self.unread.split_off(searched + at + delimiter.len());
                self.unread.truncate(searched + at);
                return Ok(std::mem::replace(&mut self.unread, rest));
            }
            searched = self.unread.len().saturating_sub(delimiter.len());
            self.unread.reserve(16 * 1024);
            match timeout(self.silence_limit, self.stream.read_buf(&mut self.unread)).await {
                Ok(Ok(1..)) if searched < MAX_REPLY_BYTES => self.heard_at = Instant::now(),
                Ok(Ok(0) | Err(_)) => return Err(self.closed().await),
                _ => return Err(self.give_up()),
            }
        }
    }

    pub fn is_open(&mut self) -> bool {
        let is_readable = match self.stream.try_read_buf(&mut self.unread) {
            Ok(count) => count > 0,
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        };
        is_readable && self.child.as_mut().is_none_or(|child| matches!(child.try_wait(), Ok(None)))
    }

    /// The stream, what was read from it ahead of time, and the process behind it.
    pub fn into_parts(self) -> (Socket, Vec<u8>, Option<Process>) {
        let process = self.process();
        (self.stream, self.unread, process)
    }

    fn process(&self) -> Option<Process> {
        Process::of(self.child.as_ref()?.id()?)
    }

    /// ssh's own failures are 255, and it passes on any other status.
    fn has_host_program_failed(&mut self) -> bool {
        let status = self.child.as_mut().and_then(|child| child.try_wait().ok()?);
        status.and_then(|status| status.code()).is_some_and(|code| code != 255)
    }

    /// The fault of a stream that has ended.
    async fn closed(&mut self) -> SessionError {
        if let Some(child) = &mut self.child {
            // A shared connection may hold the pipe of the errors open for ever.
            let drained = self.errors.wait_for(|_| false);
            let _ = timeout(EXIT_WAIT, async { (child.wait().await, drained.await.is_ok()) }).await;
        }
        self.cut("the connection was closed")
    }

    fn give_up(&mut self) -> SessionError {
        let _ = self.child.as_mut().map(Child::start_kill);
        match self.cut("") {
            SessionError::Disconnected(said) if !said.is_empty() => {
                SessionError::Disconnected(format!("no answer, after: {said}"))
            }
            _ => SessionError::Disconnected("no answer in time".into()),
        }
    }

    fn cut(&self, otherwise: &str) -> SessionError {
        let reason = ssh_errors::reason(&strip_escapes(&self.errors.borrow()));
        SessionError::Disconnected(reason.unwrap_or_else(|| otherwise.into()))
    }
}

/// Ends a login that nobody waits for any more. One that hangs would not notice its closed input.
struct KillOnDrop(Option<Process>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(process) = &self.0 {
            let _ = process.signal(Signal::KILL.number());
        }
    }
}

/// The places where the host may have taskward, as words for its shell.
pub fn program_words(host: &Host) -> String {
    host.entry.program.as_deref().map_or_else(|| DEFAULT_PROGRAM_PATHS.into(), path_word)
}

/// Keeps the end of what `errors` brings.
async fn collect(mut errors: ChildStderr, collected: watch::Sender<Vec<u8>>) {
    let mut chunk = [0; 2048];
    let read = async {
        while let Ok(count @ 1..) = errors.read(&mut chunk).await {
            collected.send_modify(|kept| {
                kept.drain(..kept.len().saturating_sub(chunk.len()));
                kept.extend(&chunk[..count]);
            });
        }
    };
    tokio::select! { () = read => {}, () = collected.closed() => {} }
}

/// A text that no other call of this function gives, on any machine.
pub fn unique_id() -> String {
    format!("{:016x}{:016x}", os::random(), os::random())
}
