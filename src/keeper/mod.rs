//! The keeper: one detached process for each task, which is the task's parent.
//!
//! It owns the task's pipes, is the only writer of its status and log, and exits when the task is
//! over. `lifecycle` decides, `driver` acts, and the other files are the work that it starts.
//! Front ends use only `client` and `protocol`.
//!
//! Everything runs on one thread, so state is in `RefCell`s, and none is borrowed across an await.

mod buffer;
mod calm;
mod children;
mod client;
mod clues;
mod conditions;
mod driver;
mod endpoints;
mod environment;
mod farewell;
mod health;
mod idle;
mod input;
mod lifecycle;
mod observer;
mod prepare;
mod protocol;
mod readiness;
mod run;
mod server;
mod sweep;
mod upkeep;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    rc::Rc,
    sync::atomic::AtomicBool,
};

pub use client::{Follower, ask, current, launch, look};
use driver::Keeper;
pub use environment::{Environment, project_bins};
pub use farewell::{WAKE_DELAY, codex_arguments};
pub use protocol::{Bytes, Dependency, Interest, Launch, Reply, Request, RunConfig, Starter};
pub use sweep::end_all;
use tokio::task::LocalSet;

use crate::{
    error::{Error, Result},
    os::{self, LivenessLock},
};

/// Whether this program, run again, would become a keeper rather than repeat its own work.
pub static CAN_KEEP: AtomicBool = AtomicBool::new(false);

/// Becomes a keeper. Standard input is a socket that brings a [`Launch`] and takes a [`Reply`].
/// Standard output is a share of the launcher's turn.
pub fn main() -> io::Result<()> {
    os::detach()?;
    let mut launcher = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let mut line = String::new();
    BufReader::new(&launcher).read_line(&mut line)?;
    let launch: Launch = serde_json::from_str(&std::mem::take(&mut line))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async move {
        let begun = begin(launch);
        // Gives up the turn. Standard input is the null device by now.
        let _ = rustix::stdio::dup2_stdout(io::stdin());
        let reply = match &begun {
            Ok(Some((keeper, _))) => keeper.reply(),
            Ok(None) => Reply::Gone,
            Err(error) => Reply::Refused(error.clone()),
        };
        // The task goes on even if the front end was killed meanwhile.
        let _ = launcher.write_all(&protocol::encode(&reply));
        drop((launcher, reply));
        if let Ok(Some((keeper, post))) = begun {
            keep(keeper, post).await;
        }
    });
    // A name that is still being resolved must not keep the process alive.
    runtime.shutdown_background();
    Ok(())
}

/// What makes this process the task's keeper in the eyes of others.
struct Post {
    lock: LivenessLock,
    socket: tokio::net::UnixListener,
}

/// Takes the post and starts the first run. `None` if another keeper got there first.
fn begin(launch: Launch) -> Result<Option<(Rc<Keeper>, Post)>> {
    let dir = launch.dir.clone();
    let Some(lock) = dir.become_keeper()? else { return Ok(None) };
    let previous = dir.read_as_written()?;
    if previous.as_ref().map(|record| record.run) != launch.after_run {
        return Ok(None);
    }
    let begun = (|| {
        let socket = server::bind(&dir)?;
        os::become_subreaper().map_err(|cause| Error::io("adopt orphans", &cause))?;
        Ok(Some((Keeper::start(launch, previous)?, Post { lock, socket })))
    })();
    begun.inspect_err(|_| dir.remove_runtime_files())
}

async fn keep(keeper: Rc<Keeper>, Post { lock, socket }: Post) {
    keeper.dir.set_space_aside(&keeper.record());
    tokio::select! {
        () = keeper.until_over() => {}
        () = server::serve(&keeper, socket) => {}
        () = upkeep::attend(&keeper) => {}
    }
    // The status is on disk by now. Waiters wake when their connections close, which the end of
    // `serve` has set in motion, and by the time they do the slot must be free for a new keeper.
    keeper.dir.remove_runtime_files();
    drop(lock);
    tokio::task::yield_now().await;
    keeper.finish_farewells().await;
    let _ = keeper.dir.store().prune(keeper.config().retention);
}
