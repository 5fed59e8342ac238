//! The keeper's socket. Each connection is served by itself, so a slow one delays no other.

use std::{future::pending, rc::Rc, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    client::socket_error,
    driver::{Keeper, RestartOrder},
    lifecycle::Event,
    protocol::{Reply, Request, encode},
    readiness::Monitor,
};
use crate::{
    error::{Error, Result},
    os::{self, Socket, SocketListener},
    store::TaskDir,
};

/// A caller that changes `watch` waits this long for the new watcher, so that it can edit next.
const WATCHER_WAIT: Duration = Duration::from_secs(1);

pub fn bind(dir: &TaskDir) -> Result<SocketListener> {
    os::bind_in(dir.path(), TaskDir::SOCKET).map_err(|cause| {
        if os::is_denied_by_sandbox(&cause) {
            socket_error("start a keeper", &cause)
        } else {
            Error::state("make a Unix socket in", dir.path(), &cause)
        }
    })
}

/// Never returns. Dropping it closes every connection.
pub async fn serve(keeper: &Rc<Keeper>, socket: SocketListener) {
    // Without descriptors to spare, a keeper could neither find its processes nor write their end.
    let max_connections =
        os::files::open_limit().map_or(usize::MAX, |limit| (limit as usize / 2).max(1));
    let wait_permits = Rc::new(Semaphore::new((max_connections / 2).min(Semaphore::MAX_PERMITS)));
    let (mut connections, mut count) = (JoinSet::new(), 0);
    loop {
        tokio::select! {
            accepted = socket.accept(), if connections.len() < max_connections => match accepted {
                Ok((stream, _)) => {
                    count += 1;
                    let (keeper, permits, id) = (keeper.clone(), wait_permits.clone(), count);
                    connections.spawn_local(async move {
                        serve_connection(&keeper, id, stream, permits).await;
                        let _ = keeper.monitor().map(|it| it.run.release_size(id));
                    });
                }
                // The process is out of descriptors until some connection ends.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Only a connection with one of the `wait_permits` may wait, so that a stop can always connect.
async fn serve_connection(
    keeper: &Rc<Keeper>,
    id: u64,
    stream: Socket,
    wait_permits: Rc<Semaphore>,
) {
    let permit = wait_permits.try_acquire();
    let mut stream = BufReader::with_capacity(1024, stream);
    loop {
        let mut line = Vec::new();
        if !matches!(stream.read_until(b'\n', &mut line).await, Ok(1..)) {
            return;
        }
        let reply = match serde_json::from_slice(&line) {
            // A follower whose connection is closed reads the files instead.
            Ok(Request::Await { .. } | Request::Attach | Request::HoldSize(_))
                if permit.is_err() =>
            {
                return;
            }
            Ok(request) => tokio::select! {
                biased;
                reply = answer(keeper, id, request) => reply.unwrap_or_else(Reply::Refused),
                _closed = stream.fill_buf() => return,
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

async fn answer(keeper: &Rc<Keeper>, connection: u64, request: Request) -> Result<Reply> {
    let task = &keeper.task;
    let _call = (!matches!(request, Request::Secrets | Request::CpuBaseline | Request::Describe))
        .then(|| task.idle.call());
    match request {
        Request::Secrets => {
            let secrets = keeper.monitor().map(|it| it.run.secrets.all().to_vec());
            return Ok(Reply::Secrets(secrets.unwrap_or_default()));
        }
        Request::CpuBaseline => return Ok(Reply::CpuBaseline(keeper.cpu.borrow().baseline())),
        Request::Attach => {
            let _attachment = task.attachment.clone();
            pending::<()>().await;
        }
        Request::Touch | Request::Describe => {}
        Request::Republish => task.save()?,
        Request::Look => {
            if let Some(monitor) = keeper.monitor() {
                tokio::select! {
                    () = monitor.schedule.check_now() => {}
                    () = task.until(|| !keeper.is_up()) => {}
                }
            }
        }
        Request::Await { revision, log_end, eager } => {
            let _waiter = keeper.monitor().filter(|_| eager).map(|it| it.schedule.add_waiter());
            let has_changed = || {
                task.record().revision != revision || log_end.is_some_and(|it| task.log_end() > it)
            };
            task.until(has_changed).await;
        }
        Request::Stop { .. } | Request::Restart { .. } | Request::Update { .. }
            if keeper.is_over() =>
        {
            return Ok(Reply::Gone);
        }
        // A reload that began before a stop or a job's end must not undo that.
        Request::Restart { starter: None, .. } if !task.record().is_reloadable() => {
            return Ok(Reply::Gone);
        }
        Request::Stop { reason, signal } => keeper.handle(Event::Stop { reason, signal }),
        Request::Restart { reason, config, starter, needs_first } => {
            let order = RestartOrder { reason, config: *config, starter: starter.map(|it| *it) };
            if needs_first { keeper.restart_after_needs(order) } else { keeper.restart(order) }
        }
        Request::Update { mut config } => {
            config.needs = task.take_needs();
            // A caller reads named pipes and looks up ports only for a start.
            config.env_files.clone_from(&task.config().env_files);
            config.task_ports.clone_from(&task.config().task_ports);
            task.set_config(*config);
            task.publish();
            let _ = timeout(WATCHER_WAIT, task.until(|| task.is_watch_ready())).await;
        }
        Request::Input { bytes, signal, eof } => {
            let monitor = running(keeper)?;
            let (run, bytes) = (&monitor.run, Vec::from(bytes));
            run.check_line_lengths(&bytes)?;
            run.input.push(&bytes)?;
            monitor.note_input(&bytes);
            if !run.spec.pty && (eof || bytes.contains(&b'\n')) {
                let log_end = task.log_end();
                task.change(|record| record.log_end_at_input = Some(log_end));
                task.publish();
            }
            if let Some(signal) = signal {
                let sent = run.signal_foreground(signal);
                sent.map_err(|cause| Error::io(format_args!("send {signal}"), &cause))?;
            }
            if eof {
                run.input.end()?;
            }
        }
        Request::HoldSize(hold) => {
            let resized = running(keeper)?.run.hold_size(connection, hold);
            resized.map_err(|cause| Error::io("resize the terminal", &cause))?;
        }
        Request::Resize { rows, columns } => {
            let resized = running(keeper)?.run.resize(rows, columns);
            resized.map_err(|cause| Error::io("resize the terminal", &cause))?;
        }
    }
    Ok(keeper.reply())
}

fn running(keeper: &Keeper) -> Result<Rc<Monitor>> {
    keeper.monitor().ok_or_else(|| {
        let record = keeper.task.record();
        Error::invalid(format!(
            "{} is {} and has no process to take input; wait until it runs",
            record.name, record.state
        ))
    })
}
