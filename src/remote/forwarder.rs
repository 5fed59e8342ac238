//! One detached process on this machine for each task on a host, for as long as the task lives.
//!
//! It forwards a loopback port to the task's URL, copies the host's news of the task into the project's
//! journal, and wakes the agent at its end. Killing it costs the task nothing: the next call that
//! sees the task starts another, which goes on where this one was.
//!
//! Each further URL of the task has another, which only forwards its port.

use std::{
    env,
    fs::{File, TryLockError},
    io,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{
    io::{AsyncWriteExt, copy_bidirectional},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use super::{
    exchange::{REACH_TIMEOUT, open_tunnel},
    forward::{ask, message},
    hosts::Host,
    registry::{END, Entry, EntryDir, RemoteTasks},
    session::Mode,
};
use crate::{
    api::{
        Place, Task, Wait, Waited,
        relay::{Address, Ask, Watched},
    },
    context::{Call, Caller, Options, Workspace},
    error::{Error, ErrorCode, Result},
    keeper::{WAKE_DELAY, codex_arguments},
    os,
    store::{Event, EventKind, Mark, Wake, files},
    task::{End, Kind, State, Timestamp},
};

/// The second argument of a forwarder's process.
pub const FORWARDER_ARGUMENT: &str = "remote";
const POSITION: &str = "position";
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A host that stays away for this long is left alone, until a call reaches it again.
const MAX_UNREACHABLE_TIME: Duration = Duration::from_secs(24 * 3600);
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const WAKE_TIMEOUT: Duration = Duration::from_secs(60);

/// Starts a forwarder if the entry needs one and has none. The caller holds the entry's lock.
///
/// The forwarder inherits its lock and its port, so both hold from this moment and nobody has to wait.
pub fn start_if_needed(call: &Call, entry_dir: &EntryDir, entry: &mut Entry) -> Result<()> {
    if !entry.needs_forwarder {
        return Ok(());
    }
    let Some(alive) = take_lock(entry_dir, "alive")? else { return Ok(()) };
    let mut listener = None;
    if entry.mode == Mode::Relay {
        let (bound, port) = listen(entry.port)?;
        (listener, entry.port) = (Some(bound), Some(port));
        entry_dir.set_entry(entry)?;
    }
    spawn(call, entry_dir, listener, alive)
}

/// The port of this machine that leads to `port` on the host, where the task has a further URL.
/// The caller holds the entry's lock.
///
/// A forwarder cannot be handed a listener once it runs, so each such port gets one of its own.
pub fn forward_other_port(
    call: &Call,
    entry_dir: &EntryDir,
    entry: &mut Entry,
    port: u16,
) -> Result<Option<u16>> {
    if !entry.needs_forwarder {
        return Ok(None);
    }
    let last = entry.other_ports.get(&port).copied();
    let Some(alive) = take_lock(entry_dir, &format!("alive-{port}"))? else { return Ok(last) };
    let (listener, local) = listen(last)?;
    entry.other_ports.retain(|_, it| *it != local);
    entry.other_ports.insert(port, local);
    entry_dir.set_entry(entry)?;
    spawn(call, entry_dir, Some(listener), alive).map(|()| Some(local))
}

/// `None` if a forwarder holds it.
fn take_lock(entry_dir: &EntryDir, name: &str) -> Result<Option<File>> {
    let path = entry_dir.0.join(name);
    let file = files::open(&path, files::private().write(true))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(Error::state("lock", &path, &cause)),
    }
}

/// Listens on the `last` port if that is free, so that a URL stays the same.
fn listen(last: Option<u16>) -> Result<(TcpListener, u16)> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let bound = bind(last.unwrap_or(0)).or_else(|_| bind(0));
    bound
        .and_then(|listener| listener.local_addr().map(|address| (listener, address.port())))
        .map_err(|cause| Error::io("open a port for a task on a host", &cause))
}

fn spawn(
    call: &Call,
    entry_dir: &EntryDir,
    listener: Option<TcpListener>,
    alive: File,
) -> Result<()> {
    let failure = |cause| Error::io("follow a task on a host", &cause);
    let mut command = os::detached_command().map_err(failure)?;
    command
        .arg(FORWARDER_ARGUMENT)
        .arg(&entry_dir.0)
        .arg(&call.project)
        .args(call.workspace.folders.named_home());
    os::spawn_detached(command, listener.map(Into::into), alive.into()).map_err(failure)
}

/// Replaces the project's forwarders that a reboot or a kill has ended.
pub fn revive_forwarders(call: &Call) {
    let remote_tasks = RemoteTasks::of(call);
    for entry in remote_tasks.all().iter().filter(|entry| entry.needs_forwarder) {
        let entry_dir = remote_tasks.entry_dir(&entry.host, &entry.address);
        let ports = &entry.task.ports;
        if let (Ok(_lock), Some(mut entry)) = (entry_dir.lock(), entry_dir.entry()) {
            let _ = start_if_needed(call, &entry_dir, &mut entry);
            for port in entry.other_ports.clone().into_keys().filter(|it| ports.contains(it)) {
                let _ = forward_other_port(call, &entry_dir, &mut entry, port);
            }
        }
    }
}

/// Becomes the forwarder that [`spawn`] has started.
pub fn main() -> io::Result<()> {
    os::detach()?;
    let (listener, alive) = os::take_handles()?;
    let (listener, alive) = (TcpListener::from(listener), File::from(alive));
    let mut arguments = env::args_os().skip(3).map(PathBuf::from);
    let entry_dir = EntryDir(arguments.next().ok_or(io::ErrorKind::InvalidInput)?);
    let options =
        Options { project: arguments.next(), home: arguments.next(), ..Options::default() };
    let workspace = Workspace::open(options, Path::new(".")).map_err(io::Error::other)?;
    let local = listener.local_addr().ok().map(|address| address.port());
    let entry = entry_dir.entry().filter(|entry| entry.port != local);
    let mut others = entry.into_iter().flat_map(|entry| entry.other_ports);
    let other_port = others.find(|(_, here)| Some(*here) == local).map(|(there, _)| there);
    let forwarder = Forwarder { workspace, entry_dir, alive: Arc::new(alive), other_port };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let ended = tokio::select! {
            ended = forwarder.follow(), if other_port.is_none() => ended,
            () = forwarder.until_port_is_gone(), if other_port.is_some() => None,
            () = forwarder.forward_port(listener) => None,
            () = forwarder.until_unneeded() => None,
        };
        if let Some((entry, end)) = ended {
            forwarder.wake(&entry, &end).await;
        }
    });
    runtime.shutdown_background();
    Ok(())
}

#[derive(Clone)]
struct Forwarder {
    workspace: Arc<Workspace>,
    entry_dir: EntryDir,
    alive: Arc<File>,
    /// The host's port of a further URL, if forwarding that is all that this process does.
    other_port: Option<u16>,
}

impl Forwarder {
    /// Made anew for each use, so that changed settings apply.
    fn call(&self) -> Result<Call> {
        Call::new(&self.workspace, &Caller { is_passive: true, ..Caller::default() }, None)
    }

    /// Returns when the task is over, with its end if that is news.
    async fn follow(&self) -> Option<(Entry, End)> {
        let (mut pause, mut heard_at) = (FIRST_PAUSE, Instant::now());
        let since = self.entry_dir.entry()?.task.started_at?.try_into().ok()?;
        let mut last_end = None;
        loop {
            let (call, entry, began) = (self.call().ok()?, self.entry_dir.entry()?, Instant::now());
            let outcome = self.next_events(&call, &entry, since, &mut last_end).await;
            if outcome.is_ok() || began.elapsed() > 2 * REACH_TIMEOUT {
                (pause, heard_at) = (FIRST_PAUSE, Instant::now());
            }
            match outcome {
                _ if self.is_forgotten() => return None,
                Ok(task) if task.state.is_active() => continue,
                Ok(task) => {
                    let _lock = self.entry_dir.lock().ok()?;
                    let mut entry = self.entry_dir.entry()?;
                    if !entry.is_newer_than(&task) {
                        (entry.task, entry.needs_forwarder) = (task, false);
                        let _ = (self.entry_dir.set_entry(&entry), self.alive.unlock());
                        let end = last_end.filter(|(run, _)| Some(*run) == entry.task.run);
                        return end.map(|(_, end)| (entry, end));
                    }
                }
                Err(error) if error.code == ErrorCode::NotFound => {
                    RemoteTasks::of(&call).forget(&entry)
                }
                Err(_) if heard_at.elapsed() > MAX_UNREACHABLE_TIME => return None,
                Err(_) => {}
            }
            sleep(pause).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
    }

    /// Waits for the host to have something to say, and passes that on.
    async fn next_events(
        &self,
        call: &Call,
        entry: &Entry,
        since: Timestamp,
        last_end: &mut Option<(u32, End)>,
    ) -> Result<Task> {
        let (host, address) = (Host::named(call, &entry.host)?, &entry.address);
        let position = self.entry_dir.read(POSITION).unwrap_or_default();
        let watch = message(call, &host, Ask::Watch { task: address.clone(), since, position })?;
        let Watched { mut task, news, position } = ask(call, &host, entry.mode, watch).await?;
        address.label(&mut task, &host.name);
        if !task.state.is_active() {
            self.store_end(call, &host, entry).await?;
        }
        for event in news.into_iter().filter(|_| entry.origin.is_some() && !self.is_forgotten()) {
            if let EventKind::Ended { end, .. } = &event.news {
                *last_end = Some((event.run, end.clone()));
            }
            let conversation = entry.starter().map(Into::into);
            let (at, project) = (Timestamp::now(), entry.place());
            call.state().append(&Event { at, project, conversation, log: 0, ..event });
        }
        self.entry_dir.write(POSITION, &position)?;
        Ok(task)
    }

    /// Stores the answer for those who hold a ticket.
    async fn store_end(&self, call: &Call, host: &Host, entry: &Entry) -> Result<()> {
        let Address { project, name } = &entry.address;
        let wait =
            Wait { wait_secs: Some(0.0), place: Place::at(project), ..Wait::new(name.as_str()) };

        match ask::<Waited>(call, host, entry.mode, message(call, host, Ask::Tool(wait.into()))?)
            .await
        {
            Ok(mut waited) if !waited.task.alive => {
                entry.address.label(&mut waited.task, &host.name);
                self.entry_dir.write(END, &waited)
            }
            Err(error) if error.code == ErrorCode::Unreachable => Err(error),
            // The task has started again, so there is no end to store. Its events are still copied.
            _ => Ok(()),
        }
    }

    async fn wake(&self, entry: &Entry, end: &End) {
        let origin = entry.origin.as_ref().filter(|it| it.wake == Some(Wake::Codex));
        let thread = origin.and_then(|it| it.conversation.as_ref());
        let Some(thread) = thread.filter(|_| entry.task.kind == Kind::Job) else { return };
        sleep(WAKE_DELAY).await;
        let marks = entry.marks(&self.workspace.store);
        if marks.has_mark(Mark::Seen, entry.task.run.unwrap_or_default()) {
            return;
        }
        let mut codex = tokio::process::Command::new("codex");
        codex.args(codex_arguments(thread, &entry.address.name, end)).kill_on_drop(true);
        let status = timeout(WAKE_TIMEOUT, codex.status()).await;
        if let (false, Ok(call)) = (matches!(status, Ok(Ok(it)) if it.success()), self.call()) {
            call.note(&entry.address.name, "ended, and codex queue failed".into());
        }
    }

    /// Never returns. A job without taskward has no URL, and its forwarder no listener.
    async fn forward_port(&self, listener: TcpListener) {
        let listener =
            listener.local_addr().and_then(|_| listener.set_nonblocking(true)).map(|()| listener);
        let Ok(listener) = listener.and_then(tokio::net::TcpListener::from_std) else {
            return std::future::pending().await;
        };
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().connect(stream))),
                Err(_) => sleep(FIRST_PAUSE).await,
            }
        }
    }

    /// Each connection has its own channel, so after a cut there is nothing to restore.
    async fn connect(self, mut stream: TcpStream) -> Result<()> {
        let (call, Some(entry)) = (self.call()?, self.entry_dir.entry()) else { return Ok(()) };
        let host = Host::named(&call, &entry.host)?;
        let ask = match self.other_port {
            Some(port) => Ask::TunnelToPort { task: entry.address, port },
            None => Ask::Tunnel(entry.address),
        };
        let tunnel = message(&call, &host, ask)?;
        let Some(session) = open_tunnel(&call, &host, &tunnel).await else { return Ok(()) };
        let (mut to_host, read_ahead, _) = session.into_parts();
        let _ = stream.set_nodelay(true);
        if stream.write_all(&read_ahead).await.is_ok() {
            let _ = copy_bidirectional(&mut stream, &mut to_host).await;
        }
        Ok(())
    }

    /// Returns when the task is over, or was last seen ready without the further port.
    async fn until_port_is_gone(&self) {
        let is_needed = |entry: Entry| {
            let has_port = self.other_port.is_some_and(|port| entry.task.ports.contains(&port));
            entry.needs_forwarder && (has_port || entry.task.state != State::Ready)
        };
        loop {
            sleep(POLL_INTERVAL).await;
            if !self.entry_dir.entry().is_some_and(is_needed) {
                // Under the lock, no call can be handing out this port.
                let _lock = self.entry_dir.lock();
                if !self.entry_dir.entry().is_some_and(is_needed) {
                    return drop(self.alive.unlock());
                }
            }
        }
    }

    /// Whether the task was forgotten. A later one of its name has another forwarder.
    fn is_forgotten(&self) -> bool {
        os::files::is_deleted(&self.alive)
    }

    /// Returns when the task was forgotten, or the project deleted.
    async fn until_unneeded(&self) {
        let has_project = || self.call().is_ok_and(|call| call.project.exists());
        while !self.is_forgotten() && has_project() {
            sleep(POLL_INTERVAL).await;
        }
    }
}
