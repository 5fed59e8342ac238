//! The start and the end of a keeper process.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader, Write},
    panic, process,
    rc::Rc,
};

use tokio::task::LocalSet;

use super::{
    driver::Keeper,
    file_watch, periodic,
    process::drain,
    protocol::{self, Launch, Reply},
    server, shutdown,
};
use crate::{
    error::{Error, Result, excerpt},
    os::{self, LivenessLock, SocketListener},
    store::TaskDir,
};

/// Becomes a keeper. The launcher hands over a socket, which brings a [`Launch`] and takes a
/// [`Reply`], and a share of the task lock.
pub fn main() -> io::Result<()> {
    os::detach()?;
    if env::args_os().nth(2).is_some_and(|argument| argument == drain::DRAIN_ARGUMENT) {
        return drain::main();
    }
    let (launcher, task_lock) = os::take_handles()?;
    let mut launcher = File::from(launcher);
    let mut line = String::new();
    BufReader::new(&launcher).read_line(&mut line)?;
    let launch: Launch = serde_json::from_str(&std::mem::take(&mut line))?;
    exit_on_panic(launch.dir.clone());

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async move {
        let started = start(launch);
        drop(task_lock);
        let reply = match &started {
            Ok(Some(started)) => started.keeper.reply(),
            Ok(None) => Reply::Gone,
            Err(error) => Reply::Refused(error.clone()),
        };
        // The task goes on even if the launcher was killed meanwhile.
        let _ = launcher.write_all(&protocol::encode(&reply));
        drop((launcher, reply));
        if let Ok(Some(started)) = started {
            run(started).await;
        }
    });
    // A host name that is still being resolved must not keep the process alive.
    runtime.shutdown_background();
    Ok(())
}

/// Tokio would swallow a panic in a spawned task, and leave a keeper that only partly works. The
/// cause gets a file of its own, since the record may be in the middle of a change.
fn exit_on_panic(dir: TaskDir) {
    panic::set_hook(Box::new(move |panic| {
        let message = excerpt(panic.payload_as_str().unwrap_or("a panic"), 300);
        let place = panic.location().map(|it| format!(" at {it}")).unwrap_or_default();
        dir.record_panic(&(message + &place));
        process::exit(101);
    }));
}

struct Started {
    keeper: Rc<Keeper>,
    lock: LivenessLock,
    socket: SocketListener,
}

/// Starts the first run. `None` if another keeper got there first.
fn start(launch: Launch) -> Result<Option<Started>> {
    let dir = launch.dir.clone();
    let Some(lock) = dir.become_keeper()? else { return Ok(None) };
    let previous = dir.read_as_written()?;
    if previous.as_ref().map(|record| record.run) != launch.after_run {
        return Ok(None);
    }
    let started = server::bind(&dir).and_then(|socket| {
        os::become_subreaper().map_err(|cause| Error::io("adopt orphans", &cause))?;
        Ok((Keeper::start(launch, previous, lock.id)?, socket))
    });
    let (keeper, socket) = started.inspect_err(|_| dir.remove_runtime_files())?;
    Ok(Some(Started { keeper, lock, socket }))
}

async fn run(Started { keeper, lock, socket }: Started) {
    let task = &keeper.task;
    task.reserve_space();
    tokio::select! {
        () = keeper.until_over() => {}
        () = server::serve(&keeper, socket) => {}
        () = periodic::run(&keeper) => {}
        () = file_watch::run(&keeper) => {}
    }
    // The status is on disk by now. Waiters wake when their connections close, which happens at
    // the yield below, and by then a new keeper must be able to start.
    if !task.is_state_removed() {
        task.dir.store().note_move(&task.record());
        task.dir.remove_runtime_files();
    }
    task.give_up_claim();
    drop(lock);
    tokio::task::yield_now().await;
    tokio::join!(shutdown::note_late_signal(&keeper), async {
        keeper.await_exit_hooks().await;
        let _ = task.dir.store().prune(task.config().retention);
    });
}
