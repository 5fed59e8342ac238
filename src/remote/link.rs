//! The one session that all of this machine's processes share with a host's taskward.
//!
//! A stock sshd allows ten sessions on a connection, and each task, waiting call and connection to
//! a forwarded port needs a stream. So whoever opens a session first hands it to a detached process,
//! the link, which gives everyone who connects to its socket a channel of that session. The link
//! holds no state. If it is killed, that is a cut like any other.
//!
//! ```text
//! links/HOST/sock   the link's socket
//!            host   the host's name
//!            lock   held by whoever is opening the session
//! ```

use std::{env, io, path::Path, time::Duration};

use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    hosts::{Host, links_dir},
    session::{Mode, SILENCE_TIMEOUT, Session, SessionError},
};
use crate::{
    api::relay::{USE_CHANNELS, encode},
    channels::Channels,
    error::Result,
    os::{self, Process, Socket, SocketListener},
    store::{Lock, Store, files},
    task::Signal,
};

/// The second argument of the process that holds a shared session.
pub const LINK_ARGUMENT: &str = "link";
const SOCKET: &str = "sock";
const HOST: &str = "host";
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// A channel of the shared session where the host can have one, and else a session of its own.
pub async fn open(host: &Host, wanted: Mode, deadline: Instant) -> Result<Session, SessionError> {
    if wanted == Mode::Shell {
        return Session::open(host, wanted, deadline).await;
    }
    let dir = host.link_dir();
    if let Some(session) = connect(&dir).await {
        return Ok(session);
    }
    // Without the lock, each of many callers at once would open a session.
    let lock = timeout_at(deadline, Lock::take(&dir.join("lock"))).await;
    if let Some(session) = timeout_at(deadline, connect(&dir)).await.ok().flatten() {
        return Ok(session);
    }
    let mut session = Session::open(host, wanted, deadline).await?;
    let may_share = session.has_channels && matches!(lock, Ok(Ok(_)));
    // A sandbox may deny the socket, and then the session stays this process's own.
    let Some(listener) = may_share.then(|| os::bind_in(&dir, SOCKET).ok()).flatten() else {
        return Ok(session);
    };
    files::write(&dir.join(HOST), &host.name)?;
    session.send(USE_CHANNELS).await?;
    let failure = |cause| SessionError::Disconnected(format!("cannot share the session: {cause}"));
    start(&dir, session, listener).map_err(failure)?;
    connect(&dir)
        .await
        .ok_or_else(|| SessionError::Disconnected("the connection was closed".into()))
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

async fn connect(dir: &Path) -> Option<Session> {
    Session::over_channel(os::connect_in(dir, SOCKET).await.ok()?).await
}

fn start(dir: &Path, session: Session, listener: SocketListener) -> io::Result<()> {
    let (stream, _, ssh) = session.into_parts();
    let mut command = os::detached_command()?;
    command.arg(LINK_ARGUMENT).arg(dir).arg(encode(&ssh).to_string());
    os::spawn_detached(command, Some(stream.into_std()?.into()), listener.into_std()?.into())
}

/// Becomes the link that [`open`] has started.
pub fn main() -> io::Result<()> {
    os::detach()?;
    let (stream, listener) = os::take_handles()?;
    let mut arguments = env::args().skip(3);
    let socket = Path::new(&arguments.next().unwrap_or_default()).join(SOCKET);
    let ssh: Option<Process> = serde_json::from_str(&arguments.next().unwrap_or_default())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let listener = SocketListener::from_std(listener.into())?;
        let mut channels = Channels::over(Socket::from_std(stream.into())?);
        let (mut heard_at, mut used_at) = (Instant::now(), Instant::now());
        // The host sends a heartbeat each second, so this condition is checked at least that often.
        // The socket disappears when the state folder is deleted.
        while used_at.elapsed() < IDLE_TIMEOUT && socket.exists() {
            tokio::select! {
                event = channels.next() => match event {
                    Some(_) => heard_at = Instant::now(),
                    None => break,
                },
                Ok((stream, _)) = listener.accept() => channels.open(stream),
                () = sleep_until(heard_at + SILENCE_TIMEOUT) => {
                    // A process that is stuck would not notice that its input is closed.
                    return ssh.map_or(Ok(()), |ssh| ssh.signal(Signal::KILL.number()));
                }
            }
            if !channels.is_idle() {
                used_at = Instant::now();
            }
        }
        Ok(())
    })
}
