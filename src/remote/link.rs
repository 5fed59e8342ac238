//! The one session that all of this machine's processes share with a host.
//!
//! A stock sshd allows ten sessions on a connection, and each task, waiting call and connection to
//! a forwarded port needs a stream. So whoever opens a session first hands it to a detached process,
//! the link, which gives everyone who connects to its socket a channel of that session. The link
//! holds no state. If it is killed, that is a cut like any other.
//!
//! A silent session may be lost or only stalled. Its link therefore turns callers away, so that
//! they try a new one, but keeps the channels that it has: a forwarded connection cannot be moved.
//!
//! ```text
//! links/HOST/sock   the link's socket
//!            host   the host's name
//!            lock   held by whoever is opening the session
//! ```

use std::{env, io, path::Path, time::Duration};

use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{
    hosts::{Host, links_dir},
    session::{Mode, SILENCE_TIMEOUT, Session, SessionError},
    shell::{self, SharedShell},
};
use crate::{
    api::relay::{USE_CHANNELS, encode},
    channels::Channels,
    context::Call,
    error::Result,
    os::{self, Process, Socket, SocketListener, files::FileId},
    store::{Lock, Store, files},
    task::Signal,
};

/// The second argument of the process that holds a shared session.
pub const LINK_ARGUMENT: &str = "link";
/// A session that stays silent for this long is given up, with its forwarded connections.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const SOCKET: &str = "sock";
const HOST: &str = "host";
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// How often a silent link is tried again while a new session is being opened.
const RECOVERY_POLL: Duration = Duration::from_millis(200);

/// A channel of the shared session where the host can have one, and else a session of its own.
pub async fn open(
    call: &Call,
    host: &Host,
    wanted: Mode,
    deadline: Instant,
) -> Result<Session, SessionError> {
    let shared = async || timeout_at(deadline, connect(host, wanted)).await.ok().flatten();
    if let Some(session) = shared().await {
        return Ok(session);
    }
    // Deleting the state ends its links. A forwarder that reconnects must not make the state again.
    if call.caller.is_passive && !call.store().root().exists() {
        return Session::open(host, wanted, deadline).await;
    }
    // Without the lock, each of many callers at once would open a session.
    let lock = timeout_at(deadline, Lock::take(&host.link_dir(Mode::Relay).join("lock"))).await;
    if let Some(session) = shared().await {
        return Ok(session);
    }
    let recovered = async {
        loop {
            sleep(RECOVERY_POLL).await;
            if let Some(session) = shared().await {
                return session;
            }
        }
    };
    let mut session = tokio::select! {
        opened = Session::open(host, wanted, deadline) => opened?,
        session = recovered => return Ok(session),
    };
    // The end of a stall lets both through. Keeping both would use up the host's sessions in time.
    if let Some(session) = shared().await {
        return Ok(session);
    }
    let (mode, dir) = (session.mode, host.link_dir(session.mode));
    let may_share = (session.has_channels || mode == Mode::Shell)
        && matches!(lock, Ok(Ok(_)))
        && files::write(&dir.join(HOST), &host.name).is_ok();
    // A sandbox may deny the socket, and then the session stays this process's own.
    let Some(listener) = may_share.then(|| os::bind_in(&dir, SOCKET).ok()).flatten() else {
        return Ok(session);
    };
    if mode == Mode::Relay {
        session.send(USE_CHANNELS).await?;
    }
    let failure = |cause| SessionError::Disconnected(format!("cannot share the session: {cause}"));
    start(&dir, session, listener).map_err(failure)?;
    channel(host, mode)
        .await
        .ok_or_else(|| SessionError::Disconnected("the connection was closed".into()))
}

/// Whether a link to the host lives. For a caller that cannot get through, that means a stall.
pub async fn exists(host: &Host, mode: Mode) -> bool {
    os::connect_in(&host.link_dir(mode), SOCKET).await.is_ok()
}

/// The hosts with which a session is open.
pub async fn linked_hosts(store: &Store) -> Vec<String> {
    let mut hosts = Vec::new();
    for id in files::names(&links_dir(store)).unwrap_or_default() {
        let dir = links_dir(store).join(id);
        if os::connect_in(&dir, SOCKET).await.is_ok() {
            hosts.extend(files::read(&dir.join(HOST)).ok().flatten());
        }
    }
    // An `exec` host has a session for each project.
    hosts.sort();
    hosts.dedup();
    hosts
}

/// A shell stands in for taskward only as long as it finds none installed.
async fn connect(host: &Host, wanted: Mode) -> Option<Session> {
    match channel(host, wanted).await {
        None if wanted == Mode::Relay => {
            let mut session = channel(host, Mode::Shell).await?;
            (!shell::finds_taskward(host, &mut session).await.ok()?).then_some(session)
        }
        session => session,
    }
}

async fn channel(host: &Host, mode: Mode) -> Option<Session> {
    Session::over_channel(os::connect_in(&host.link_dir(mode), SOCKET).await.ok()?, mode).await
}

fn start(dir: &Path, session: Session, listener: SocketListener) -> io::Result<()> {
    let mode = session.mode;
    let (stream, _, ssh) = session.into_parts();
    let mut command = os::detached_command()?;
    command.arg(LINK_ARGUMENT).arg(dir).arg(encode(&(mode, ssh)).to_string());
    os::spawn_detached(command, Some(stream.into_std()?.into()), listener.into_std()?.into())
}

/// Becomes the link that [`open`] has started.
pub fn main() -> io::Result<()> {
    os::detach()?;
    let (stream, listener) = os::take_handles()?;
    let mut arguments = env::args().skip(3);
    let dir = arguments.next().unwrap_or_default();
    let (mode, ssh): (Mode, Option<Process>) =
        serde_json::from_str(&arguments.next().unwrap_or_default())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let listener = SocketListener::from_std(listener.into())?;
        let stream = Socket::from_std(stream.into())?;
        let session = match mode {
            Mode::Relay => SharedSession::Relay(Channels::over(stream)),
            Mode::Shell => SharedSession::Shell(SharedShell::over(stream)),
        };
        let heard_at = serve(Path::new(&dir), listener, session).await?;
        // A process that is stuck would not notice that its input is closed.
        let stuck = ssh.filter(|_| heard_at.elapsed() >= SILENCE_TIMEOUT);
        stuck.map_or(Ok(()), |ssh| ssh.signal(Signal::KILL.number()))
    })
}

/// Gives out channels until the session is lost or unneeded. Returns when the host was last heard.
async fn serve(
    dir: &Path,
    listener: SocketListener,
    mut session: SharedSession,
) -> io::Result<Instant> {
    let socket = dir.join(SOCKET);
    let own_socket = FileId::of(&socket.metadata()?);
    let (mut heard_at, mut used_at) = (Instant::now(), Instant::now());
    // The host is heard each second, so these conditions are checked at least that often. The
    // folder disappears when the state is deleted.
    while used_at.elapsed() < IDLE_TIMEOUT && dir.exists() {
        tokio::select! {
            event = session.next() => match event {
                Some(()) => heard_at = Instant::now(),
                None => break,
            },
            Ok((stream, _)) = listener.accept() => {
                if heard_at.elapsed() < SILENCE_TIMEOUT {
                    session.open(stream);
                }
            }
            () = sleep_until(heard_at + STALL_TIMEOUT) => break,
        }
        if !session.is_idle() {
            used_at = Instant::now();
        } else if own_socket.is_gone_from(&socket) {
            // A newer link has taken over.
            break;
        }
    }
    Ok(heard_at)
}

enum SharedSession {
    Relay(Channels<Socket>),
    Shell(SharedShell),
}

impl SharedSession {
    fn open(&mut self, stream: Socket) {
        match self {
            Self::Relay(channels) => channels.open(stream),
            Self::Shell(shell) => shell.open(stream),
        }
    }

    /// Handles what the host says next. `None` when the session has ended. Safe to cancel.
    async fn next(&mut self) -> Option<()> {
        match self {
            Self::Relay(channels) => channels.next().await.map(drop),
            Self::Shell(shell) => shell.next().await,
        }
    }

    fn is_idle(&self) -> bool {
        match self {
            Self::Relay(channels) => channels.is_idle(),
            Self::Shell(shell) => shell.is_idle(),
        }
    }
}
