//! The one reaper, and the keeper's own helper commands, which must go through it.

use std::{
    cell::RefCell,
    collections::HashMap,
    future::pending,
    io,
    process::{Command, Stdio},
    rc::Rc,
    time::Duration,
};

use futures_util::FutureExt;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use tokio::{
    io::AsyncReadExt,
    net::{UnixStream, unix::pipe::Receiver},
    sync::{Notify, oneshot},
    task::spawn_local,
    time::timeout,
};

use super::{driver::Keeper, lifecycle::Event};
use crate::{
    error::excerpt,
    logs::strip_escapes,
    os::{self, Reaped, Terminal},
    task::{Exit, Reason, Signal, Span},
};

const LAST_WORDS: usize = 2048;
/// How long a failed helper's output is read on, since a process that it left may hold the pipe.
const ECHO: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Children {
    /// Helpers that are not reaped yet, so that their pids are still theirs.
    helpers: RefCell<HashMap<u32, oneshot::Sender<Exit>>>,
    /// Fires after children were reaped.
    pub deaths: Notify,
}

impl Children {
    /// Must come before the first child is started.
    pub fn watch(&self, keeper: &Rc<Keeper>) -> io::Result<()> {
        // The other two need only to not be fatal: a hang-up, and a log past `ulimit -f`.
        on_signals(&[SIGCHLD, SIGHUP, SIGXFSZ], keeper.clone(), Self::reap)?;
        on_signals(&[SIGTERM, SIGINT], keeper.clone(), |keeper| {
            keeper.handle(Event::Stop { reason: Reason::KeeperSignalled, signal: None });
        })
    }

    pub fn reap(keeper: &Rc<Keeper>) {
        let mut others = Vec::new();
        while let Some((pid, reaped)) = os::reap() {
            let exit = match reaped {
                Reaped::Code(code) => Exit::Code(code),
                Reaped::Signal(number) => Exit::Signal(Signal::reported(number)),
            };
            match keeper.children.helpers.borrow_mut().remove(&pid) {
                Some(waiter) => drop(waiter.send(exit)),
                None => others.push((pid, exit)),
            }
        }
        if !others.is_empty() {
            keeper.on_reaped(&others);
            keeper.children.deaths.notify_waiters();
        }
    }

    pub fn helper_pids(&self) -> Vec<u32> {
        self.helpers.borrow().keys().copied().collect()
    }

    /// Runs a helper to its end. The error completes a sentence about it.
    ///
    /// One that runs past `limit`, or is no longer awaited, is killed with its group.
    pub async fn run(&self, mut command: Command, limit: Duration) -> Result<(), String> {
        command.stdout(Stdio::null()).stderr(Stdio::null());
        self.attend(command, limit).await
    }

    /// Like [`Children::run`], and the error quotes the last line that the helper printed.
    pub async fn ask(&self, mut command: Command, limit: Duration) -> Result<(), String> {
        let mut connect = || {
            let (ours, theirs) = io::pipe()?;
            command.stdout(theirs.try_clone()?).stderr(theirs);
            Receiver::from_owned_fd(ours.into())
        };
        let mut output = connect().map_err(|cause| format!("could not start: {cause}"))?;
        let mut said = Vec::new();
        let outcome = tokio::select! {
            outcome = self.attend(command, limit) => outcome,
            never = keep_end(&mut output, &mut said).then(|()| pending()) => never,
        };
        let Err(fault) = outcome else { return Ok(()) };
        let _ = timeout(ECHO, keep_end(&mut output, &mut said)).await;
        Err(match strip_escapes(&said).lines().map(str::trim).rfind(|line| !line.is_empty()) {
            Some(line) => format!("{fault}: {:?}", excerpt(line, 160)),
            None => fault,
        })
    }

    async fn attend(&self, mut command: Command, limit: Duration) -> Result<(), String> {
        os::isolate(&mut command, Terminal::None);
        let spawned = command.stdin(Stdio::null()).spawn();
        drop(command);
        let pid = spawned.map_err(|cause| format!("could not start: {cause}"))?.id();
        let (waiter, exit) = oneshot::channel();
        self.helpers.borrow_mut().insert(pid, waiter);
        let _helper = Helper { children: self, pid };
        match timeout(limit, exit).await {
            Ok(Ok(exit)) if exit.is_success() => Ok(()),
            Ok(Ok(exit)) => Err(format!("failed with {exit}")),
            _ => Err(format!("did not end within {}", Span::from(limit))),
        }
    }
}

struct Helper<'a> {
    children: &'a Children,
    pid: u32,
}

impl Drop for Helper<'_> {
    fn drop(&mut self) {
        if self.children.helpers.borrow().contains_key(&self.pid) {
            let _ = os::signal_group(self.pid, Signal::KILL.number());
        }
    }
}

/// Reads to the end, and keeps the last bytes.
async fn keep_end(output: &mut Receiver, said: &mut Vec<u8>) {
    while output.read_buf(said).await.is_ok_and(|count| count > 0) {
        said.drain(..said.len().saturating_sub(LAST_WORDS));
    }
}

fn on_signals(signals: &[i32], keeper: Rc<Keeper>, react: fn(&Rc<Keeper>)) -> io::Result<()> {
    let (bell, ringer) = std::os::unix::net::UnixStream::pair()?;
    for &signal in signals {
        signal_hook::low_level::pipe::register(signal, ringer.try_clone()?)?;
    }
    bell.set_nonblocking(true)?;
    let mut bell = UnixStream::from_std(bell)?;
    spawn_local(async move {
        while bell.read(&mut [0; 64]).await.is_ok_and(|rings| rings > 0) {
            react(&keeper);
        }
    });
    Ok(())
}
