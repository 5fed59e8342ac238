//! The local keeper of a task on another host: one detached process, for as long as the task lives.
//!
//! It leads a loopback port to the task's URL, copies the host's news of the task into the project's
//! journal, and wakes the agent at its end. Killing it costs the task nothing: the next call that
//! sees the task starts another, which goes on where this one was.

use std::{
    env,
    fs::{File, TryLockError},
    io,
    net::{Ipv4Addr, TcpListener},
    os::{
        fd::AsFd,
        unix::{fs::MetadataExt, process::CommandExt},
    },
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use super::{
    exchange::{self, REACH},
    forward,
    hosts::Host,
    protocol::{Address, Ask, Request, Watched, encode},
    remote_tasks::{Entry, Post, RemoteTasks},
    session::{Fault, Mode, Session},
};
use crate::{
    error::{Error, ErrorCode, Result},
    keeper::{WAKE_DELAY, codex_arguments},
    os,
    store::{Event, EventKind, Mark, Wake, files},
    supervisor::{Call, Caller, Options, Perform, Place, Supervisor, Task, Wait, Waited},
    task::{End, Kind, Timestamp},
};

/// The second argument of a keeper that attends to a task on another host.
pub const ESCORT_ARGUMENT: &str = "remote";
pub const END: &str = "end.json";
const POSITION: &str = "position";
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A host that stays away for this long is left alone, until a call reaches it again.
const LONGEST_ABSENCE: Duration = Duration::from_secs(24 * 3600);
const TICK: Duration = Duration::from_secs(2);
const WAKE_LIMIT: Duration = Duration::from_secs(60);

/// Starts an escort if the entry needs one and has none. The caller has the post's turn.
///
/// The escort inherits its lock and its port, so both hold from this moment and nobody has to wait.
pub fn provide(call: &Call, post: &Post, entry: &mut Entry) -> Result<()> {
    if !entry.needs_escort {
        return Ok(());
    }
    let failure = |cause| Error::io(format_args!("follow {}", entry.address.name), &cause);
    let alive = files::open(&post.dir().join("alive"), files::private().write(true))?;
    match alive.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(()),
        Err(TryLockError::Error(cause)) => return Err(failure(cause)),
    }
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let mut listener = Stdio::null();
    if entry.mode == Mode::Relay {
        let bound = bind(entry.port.unwrap_or(0)).or_else(|_| bind(0)).map_err(failure)?;
        entry.port = Some(bound.local_addr().map_err(failure)?.port());
        listener = os::Handle::from(bound).into();
        post.set_entry(entry)?;
    }
    let mut command = Command::new(os::own_program().map_err(failure)?);
    command.arg0("taskward").args([os::KEEPER_ARGUMENT, ESCORT_ARGUMENT]);
    command.arg(post.dir()).arg(&call.project).args(call.supervisor.named_home());
    let spawned = command.stdin(listener).stdout(alive).stderr(Stdio::null()).spawn();
    let mut intermediate = spawned.map_err(failure)?;
    tokio::task::spawn_blocking(move || intermediate.wait());
    Ok(())
}

/// Replaces the project's escorts that a reboot or a kill has ended.
pub fn revive_escorts(call: &Call) {
    let remote_tasks = RemoteTasks::of(call);
    for entry in remote_tasks.all().iter().filter(|entry| entry.needs_escort) {
        let post = remote_tasks.post(&entry.host, &entry.address);
        if let (Ok(_lock), Some(mut entry)) = (post.lock(), post.entry()) {
            let _ = provide(call, &post, &mut entry);
        }
    }
}

/// Becomes the escort that [`provide`] has started.
pub fn main() -> io::Result<()> {
    os::detach()?;
    let listener = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let alive = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;

    let mut arguments = env::args_os().skip(3).map(PathBuf::from);
    let post = Post::at(arguments.next().ok_or(io::ErrorKind::InvalidInput)?);
    let options =
        Options { project: arguments.next(), home: arguments.next(), ..Options::default() };
    let supervisor = Supervisor::new(options).map_err(io::Error::other)?;
    let escort = Escort { supervisor, post, alive: Arc::new(alive) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let ended = tokio::select! {
            ended = escort.follow() => ended,
            () = escort.lead_to_task(listener) => None,
            () = escort.until_deserted() => None,
        };
        if let Some((entry, end)) = ended {
            escort.wake(&entry, &end).await;
        }
    });
    runtime.shutdown_background();
    Ok(())
}

#[derive(Clone)]
struct Escort {
    supervisor: Supervisor,
    post: Post,
    alive: Arc<File>,
}

impl Escort {
    /// Made anew for each use, so that changed settings apply.
    fn call(&self) -> Result<Call> {
        self.supervisor.own_call(&Caller { is_passive: true, ..Caller::default() })
    }

    /// Returns when the task is over, with its end if that is news.
    async fn follow(&self) -> Option<(Entry, End)> {
        let (mut pause, mut heard_at) = (FIRST_PAUSE, Instant::now());
        let since = self.post.entry()?.task.started_at?.try_into().ok()?;
        let mut last_end = None;
        loop {
            let (call, entry, began) = (self.call().ok()?, self.post.entry()?, Instant::now());
            let outcome = self.next_news(&call, &entry, since, &mut last_end).await;
            if outcome.is_ok() || began.elapsed() > 2 * REACH {
                (pause, heard_at) = (FIRST_PAUSE, Instant::now());
            }
            match outcome {
                _ if self.is_dismissed() => return None,
                Ok(task) if task.state.is_active() => continue,
                Ok(task) => {
                    let _lock = self.post.lock().ok()?;
                    let mut entry = self.post.entry()?;
                    if !entry.is_newer_than(&task) {
                        (entry.task, entry.needs_escort) = (task, false);
                        let _ = (self.post.set_entry(&entry), self.alive.unlock());
                        let end = last_end.filter(|(run, _)| Some(*run) == entry.task.run);
                        return end.map(|(_, end)| (entry, end));
                    }
                }
                Err(error) if error.code == ErrorCode::NotFound => {
                    RemoteTasks::of(&call).forget(&entry)
                }
                Err(_) if heard_at.elapsed() > LONGEST_ABSENCE => return None,
                Err(_) => {}
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Waits for the host to have something to say, and passes that on.
    async fn next_news(
        &self,
        call: &Call,
        entry: &Entry,
        since: Timestamp,
        last_end: &mut Option<(u32, End)>,
    ) -> Result<Task> {
        let (host, address) = (Host::named(call, &entry.host)?, &entry.address);
        let position = self.post.read(POSITION).unwrap_or_default();
        let watch =
            Request::new(call, &host, Ask::Watch { task: address.clone(), since, position })?;
        let Watched { mut task, news, position } =
            forward::ask(call, &host, entry.mode, watch).await?;
        address.label(&mut task, &host.name);
        if !task.state.is_active() {
            self.keep_end(call, &host, entry).await?;
        }
        for event in news.into_iter().filter(|_| entry.origin.is_some() && !self.is_dismissed()) {
            if let EventKind::Ended { end, .. } = &event.news {
                *last_end = Some((event.run, end.clone()));
            }
            let conversation = entry.starter().map(Into::into);
            let (at, project) = (Timestamp::now(), entry.place());
            call.state().append(&Event { at, project, conversation, log: 0, ..event });
        }
        self.post.write(POSITION, &position)?;
        Ok(task)
    }

    /// Stores the answer for those who hold a ticket.
    async fn keep_end(&self, call: &Call, host: &Host, entry: &Entry) -> Result<()> {
        let Address { project, name } = &entry.address;
        let wait =
            Wait { wait_secs: Some(0.0), place: Place::at(project), ..Wait::new(name.as_str()) };
        let ask = Ask::Tool { name: Wait::TOOL.into(), arguments: encode(&wait) };
        match forward::ask::<Waited>(call, host, entry.mode, Request::new(call, host, ask)?).await {
            Ok(mut waited) if !waited.task.alive => {
                entry.address.label(&mut waited.task, &host.name);
                self.post.write(END, &waited)
            }
            Err(error) if error.code == ErrorCode::Unreachable => Err(error),
            // It runs again. The news holds all the same.
            _ => Ok(()),
        }
    }

    async fn wake(&self, entry: &Entry, end: &End) {
        let origin = entry.origin.as_ref().filter(|it| it.wake == Some(Wake::Codex));
        let thread = origin.and_then(|it| it.conversation.as_ref());
        let Some(thread) = thread.filter(|_| entry.task.kind == Kind::Job) else { return };
        sleep(WAKE_DELAY).await;
        let marks = entry.marks(self.supervisor.store());
        if marks.has_mark(Mark::Seen, entry.task.run.unwrap_or_default()) {
            return;
        }
        let mut codex = tokio::process::Command::new("codex");
        codex.args(codex_arguments(thread, &entry.address.name, end)).kill_on_drop(true);
        let status = timeout(WAKE_LIMIT, codex.status()).await;
        if let (false, Ok(call)) = (matches!(status, Ok(Ok(it)) if it.success()), self.call()) {
            call.note(&entry.address.name, "ended, and codex queue failed".into());
        }
    }

    /// Never returns. A job without taskward has no URL, and its escort no listener.
    async fn lead_to_task(&self, listener: TcpListener) {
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

    /// Each connection has its own session, so after a cut there is nothing to restore.
    async fn connect(self, mut stream: TcpStream) -> Result<(), Fault> {
        let (call, Some(entry)) = (self.call()?, self.post.entry()) else { return Ok(()) };
        let host = Host::named(&call, &entry.host)?;
        let request = Request::new(&call, &host, Ask::Tunnel(entry.address))?;
        let (store, deadline) = (self.supervisor.store(), Instant::now() + REACH);
        let mut session = Session::open(store, &host, Mode::Relay, deadline).await?;
        if session.mode != Mode::Relay {
            return Ok(());
        }
        exchange::ask(&call, &mut session, &request, &|_, _, _| {}).await?;
        let _ = stream.set_nodelay(true);
        let ((mut from_task, mut to_task), (mut from_client, mut to_client)) =
            (session.into_streams(), stream.split());
        let outward = async move {
            let _ = tokio::io::copy(&mut from_client, &mut to_task).await;
            drop(to_task);
            std::future::pending().await
        };
        tokio::select! { _ = tokio::io::copy(&mut from_task, &mut to_client) => {}, () = outward => {} }
        let _ = to_client.shutdown().await;
        Ok(())
    }

    /// Whether the task was forgotten. A later one of its name has another escort.
    fn is_dismissed(&self) -> bool {
        self.alive.metadata().is_ok_and(|it| it.nlink() == 0)
    }

    /// Returns when the task was forgotten, or the project deleted.
    async fn until_deserted(&self) {
        let has_project = || self.call().is_ok_and(|call| call.project.exists());
        while !self.is_dismissed() && has_project() {
            sleep(TICK).await;
        }
    }
}
