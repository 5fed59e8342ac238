//! One `sh` on a host, on the standard streams of `ssh` or of the host's `exec`.
//!
//! All that it is told travels on its standard input, so no login shell parses any of it, and none
//! of it is in an argument list. Whatever it prints before a random mark is not ours, and is skipped.

use std::{io::Cursor, process::Stdio, time::Duration};

use memchr::memmem;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

use super::{
    hosts::Host,
    protocol::{Greeting, PROTOCOL, VERSION, unique},
    shell::{LIBRARY, path_word},
};
use crate::{
    error::{Error, excerpt},
    logs::strip_escapes,
    store::Store,
};

/// The far side speaks each second, so this much silence is a cut.
const SILENCE: Duration = Duration::from_secs(4);
/// The bytes a second that even a poor link takes, by which a large request earns more time.
const SLOWEST_LINK: u32 = 32 * 1024;
/// How long a process whose output has ended gets to say why.
const LAST_WORDS: Duration = Duration::from_millis(300);
const LONGEST_REPLY: usize = 1 << 30;
/// A login that is not interactive often lacks these on its `PATH`.
const USUAL_PLACES: &str = r#"taskward "$HOME/.cargo/bin/taskward" "$HOME/.local/bin/taskward""#;

/// All that ssh says of a failed proxy, whose own words it discards when a connection is shared.
const UNNAMED_PEER: &str = "UNKNOWN port 65535";
const PROXY_FAILED: &str =
    "its jump host or ProxyCommand failed; logging in to it with ssh by hand shows why";

/// What answers on the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// taskward. Asking for it gives `Shell` where it is not installed.
    Relay,
    Shell,
}

/// Why there is no answer.
pub enum Fault {
    /// The connection failed, for this reason. The request may or may not have arrived.
    Cut(String),
    Refused(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// Dropping it closes the far side's input, which lets that finish what it has begun.
pub struct Session {
    pub mode: Mode,
    /// Random, and known to the far side's shell as `$mark`.
    pub mark: String,
    /// When the far side last said anything.
    pub heard_at: Instant,
    child: Child,
    input: ChildStdin,
    output: ChildStdout,
    unread: Vec<u8>,
    complaints: watch::Receiver<Vec<u8>>,
    patience: Duration,
}

impl Session {
    pub async fn open(
        store: &Store,
        host: &Host,
        wanted: Mode,
        deadline: Instant,
    ) -> Result<Self, Fault> {
        let mut session = Self::spawn(host.shell(store)?.into())?;
        match timeout_at(deadline, session.greet(host, wanted)).await {
            Ok(greeted) => greeted.map(|()| session),
            Err(_) => Err(session.give_up()),
        }
    }

    fn spawn(mut command: Command) -> Result<Self, Fault> {
        let program = command.as_std().get_program().display().to_string();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let failure = |cause| Fault::Cut(format!("cannot run {program} on this machine: {cause}"));
        let mut child = command.spawn().map_err(failure)?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(failure(std::io::ErrorKind::BrokenPipe.into()));
        };
        let (collected, complaints) = watch::channel(Vec::new());
        tokio::spawn(collect(errors, collected));
        Ok(Self {
            mode: Mode::Shell,
            mark: unique(),
            heard_at: Instant::now(),
            child,
            input,
            output,
            unread: Vec::new(),
            complaints,
            patience: SILENCE,
        })
    }

    /// Nothing may follow the first line until it is answered: `sh` would read ahead.
    async fn greet(&mut self, host: &Host, wanted: Mode) -> Result<(), Fault> {
        let programs = match (wanted, &host.entry.program) {
            (Mode::Shell, _) => String::new(),
            (Mode::Relay, Some(path)) => path_word(path),
            (Mode::Relay, None) => USUAL_PLACES.into(),
        };
        let mark = self.mark.clone();
        let line = format!(
            "mark={mark}; for it in {programs}; do command -v \"$it\" >/dev/null && \
             echo \"$mark:relay\" && exec \"$it\" relay; done; echo \"$mark:shell\"\n"
        );
        self.send(line.as_bytes()).await?;
        // Connecting has a deadline instead.
        self.patience = Duration::MAX;
        self.read_until(format!("{mark}:").as_bytes()).await?;
        if self.read_until(b"\n").await? != b"relay" {
            return self.send(LIBRARY.as_bytes()).await;
        }
        self.mode = Mode::Relay;
        let name = &host.name;
        let fault = match self.receive::<Greeting>().await {
            Ok(greeting) if greeting.protocol == PROTOCOL => return Ok(()),
            Ok(Greeting { protocol, version }) if protocol > PROTOCOL => format!(
                "{name} has taskward {version}, which is too new for {VERSION}; upgrade taskward \
                 on this machine to {version}"
            ),
            Ok(Greeting { version, .. }) => format!(
                "{name} has taskward {version}, which is too old; upgrade it there to {VERSION}"
            ),
            Err(Fault::Cut(reason)) if self.has_far_side_failed() => format!(
                "taskward on {name} does not answer `taskward relay` ({reason}); upgrade it there \
                 to {VERSION}, or correct the host's program"
            ),
            Err(fault) => return Err(fault),
        };
        Err(Error::internal(fault).into())
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.patience = SILENCE + Duration::from_secs(bytes.len() as u64) / SLOWEST_LINK;
        match timeout(self.patience, self.input.write_all(bytes)).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(_)) => Err(self.last_words().await),
            Err(_) => Err(self.give_up()),
        }
    }

    /// The next line that is such a message. A profile's background job may print others.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        loop {
            if let Ok(message) = serde_json::from_slice(&self.read_until(b"\n").await?) {
                return Ok(message);
            }
        }
    }

    /// All that comes before `delimiter`, which is consumed.
    pub async fn read_until(&mut self, delimiter: &[u8]) -> Result<Vec<u8>, Fault> {
        let mut searched = 0;
        loop {
            if let Some(at) = memmem::find(&self.unread[searched..], delimiter) {
                let rest = self.unread.split_off(searched + at + delimiter.len());
                self.unread.truncate(searched + at);
                return Ok(std::mem::replace(&mut self.unread, rest));
            }
            searched = self.unread.len().saturating_sub(delimiter.len());
            self.unread.reserve(16 * 1024);
            match timeout(self.patience, self.output.read_buf(&mut self.unread)).await {
                Ok(Ok(1..)) if searched < LONGEST_REPLY => self.heard_at = Instant::now(),
                Ok(Ok(0) | Err(_)) => return Err(self.last_words().await),
                _ => return Err(self.give_up()),
            }
        }
    }

    pub fn is_open(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn into_streams(self) -> (impl AsyncRead + Unpin, ChildStdin) {
        (Cursor::new(self.unread).chain(self.output), self.input)
    }

    /// ssh's own failures are 255, and it passes on any other status.
    fn has_far_side_failed(&mut self) -> bool {
        let status = self.child.try_wait().ok().flatten();
        status.and_then(|status| status.code()).is_some_and(|code| code != 255)
    }

    async fn last_words(&mut self) -> Fault {
        // A shared connection may hold the pipe of the errors open for ever.
        let drained = self.complaints.wait_for(|_| false);
        let _ =
            timeout(LAST_WORDS, async { (self.child.wait().await, drained.await.is_ok()) }).await;
        self.cut("the connection was closed")
    }

    fn give_up(&mut self) -> Fault {
        let _ = self.child.start_kill();
        match self.cut("") {
            Fault::Cut(said) if !said.is_empty() => Fault::Cut(format!("no answer, after: {said}")),
            _ => Fault::Cut("no answer in time".into()),
        }
    }

    /// The reason is in the last lines. Earlier ones are banners.
    fn cut(&self, otherwise: &str) -> Fault {
        let text = strip_escapes(&self.complaints.borrow());
        let lines: Vec<_> = text.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
        if lines.last().is_some_and(|line| line.ends_with(UNNAMED_PEER)) {
            return Fault::Cut(PROXY_FAILED.into());
        }
        let last = lines[lines.len().saturating_sub(3)..].iter().map(|line| excerpt(line, 200));
        Fault::Cut(if lines.is_empty() { otherwise.into() } else { Vec::from_iter(last).join(" ") })
    }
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
