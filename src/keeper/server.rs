//! The keeper's socket. Each connection is served by itself, so a slow one delays no other.

use std::{rc::Rc, time::Duration};

use rustix::process::{Resource, getrlimit};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::Semaphore,
    task::JoinSet,
    time::sleep,
};

use super::{
    client::sandboxed,
    driver::Keeper,
    lifecycle::Event,
    protocol::{Reply, Request, encode},
    run::Run,
};
use crate::{
    error::{Error, Result},
    os,
    store::TaskDir,
    task::Signal,
};

pub fn bind(dir: &TaskDir) -> Result<UnixListener> {
    let listener = os::bind_in(dir.path(), TaskDir::SOCKET).and_then(|listener| {
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener)
    });
    listener.map_err(|cause| match cause.raw_os_error() {
        Some(libc::EPERM) => sandboxed("start a keeper", &cause),
        _ => Error::state("make a Unix socket in", dir.path(), &cause),
    })
}

/// Never returns. Dropping it closes every connection.
pub async fn serve(keeper: &Rc<Keeper>, socket: UnixListener) {
    // Without descriptors to spare, a keeper could neither find its processes nor write their end.
    let room = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 2);
    let seats = Rc::new(Semaphore::new((room / 2).min(Semaphore::MAX_PERMITS)));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = socket.accept(), if connections.len() < room.max(1) => match accepted {
                Ok((stream, _)) => {
                    connections.spawn_local(converse(keeper.clone(), stream, seats.clone()));
                }
                // Out of descriptors, until some connection ends.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Only so many may wait as there are `seats`, which leaves room for a stop to get in.
async fn converse(keeper: Rc<Keeper>, stream: UnixStream, seats: Rc<Semaphore>) {
    let seat = seats.try_acquire();
    let mut stream = BufReader::with_capacity(1024, stream);
    loop {
        let mut line = Vec::new();
        if !matches!(stream.read_until(b'\n', &mut line).await, Ok(1..)) {
            return;
        }
        let reply = match serde_json::from_slice(&line) {
            // A follower that is hung up on reads the files instead.
            Ok(Request::Await { .. }) if seat.is_err() => return,
            Ok(request) => tokio::select! {
                biased;
                reply = answer(&keeper, request) => reply.unwrap_or_else(Reply::Refused),
                _hung_up = stream.fill_buf() => return,
            },
            Err(_) => Reply::Refused(Error::internal(
                "the task's keeper is of an older version that cannot do this; stop the task and \
                 start it again",
            )),
        };
        if stream.write_all(&encode(&reply)).await.is_err() {
            return;
        }
    }
}

async fn answer(keeper: &Rc<Keeper>, request: Request) -> Result<Reply> {
    let _call = keeper.idle.call();
    match request {
        Request::Touch => {}
        Request::Republish => keeper.save()?,
        Request::Look => {
            if let Some(run) = keeper.run() {
                let mut changes = keeper.changes.subscribe();
                tokio::select! {
                    () = run.attention.look() => {}
                    _ = changes.wait_for(|()| !keeper.is_up()) => {}
                }
            }
        }
        Request::Await { revision, log_end, eager } => {
            let _eagerness = keeper.run().filter(|_| eager).map(|run| run.attention.be_eager());
            let has_news = |(): &()| {
                keeper.record().revision != revision
                    || log_end.is_some_and(|it| keeper.log_end() > it)
            };
            let _ = keeper.changes.subscribe().wait_for(has_news).await;
        }
        Request::Stop { .. } | Request::Restart { .. } | Request::Update { .. }
            if keeper.is_over() =>
        {
            return Ok(Reply::Gone);
        }
        // A reload that set out before a stop or a job's end must not undo that.
        Request::Restart { starter: None, .. } if !keeper.record().is_reloadable() => {
            return Ok(Reply::Gone);
        }
        Request::Stop { reason, signal } => keeper.handle(Event::Stop { reason, signal }),
        Request::Restart { reason, config, starter } => keeper.restart(reason, *config, starter),
        Request::Update { config } => keeper.update(*config),
        Request::Input { bytes, signal, eof } => {
            let run = current_run(keeper)?;
            let bytes = Vec::from(bytes);
            run.check_line_lengths(&bytes)?;
            run.input.push(&bytes)?;
            signal.into_iter().try_for_each(|signal| send(keeper, &run, signal))?;
            if eof {
                run.input.end()?;
            }
        }
        Request::Resize { rows, columns } => {
            let resized = current_run(keeper)?.resize(rows, columns);
            resized.map_err(|cause| Error::io("resize the terminal", &cause))?;
        }
    }
    Ok(keeper.reply())
}

fn current_run(keeper: &Keeper) -> Result<Rc<Run>> {
    keeper.run().ok_or_else(|| {
        let record = keeper.record();
        Error::invalid(format!(
            "{} is {} and has no process to take input; wait until it runs",
            record.name, record.state
        ))
    })
}

fn send(keeper: &Keeper, run: &Run, signal: Signal) -> Result<()> {
    let sent = run.signal_foreground(keeper, signal);
    sent.map_err(|cause| Error::io(format_args!("send {signal}"), &cause))
}
