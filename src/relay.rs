//! `taskward relay`: answers another machine's messages on standard input and output.
//!
//! The stream carries one message at a time, or else channels, each of which is such a stream. The
//! relay holds no state: the tasks that it starts have keepers of their own.

use std::{pin::pin, time::Duration};

use serde::Serialize;
use tokio::{
    io::{
        AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy, join, split, stdin,
        stdout,
    },
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, interval_at},
};

use crate::{
    api::relay::{Greeting, Message, PROTOCOL, Reply, USE_CHANNELS, VERSION, encode},
    channels::{Channels, Received},
    error::Result,
    os,
    os::files::FileId,
    supervisor::{Hosted, Options, answer_other_machine, off_thread},
};

const BEAT: Duration = Duration::from_secs(1);

/// Returns when the other side has hung up, and all that it began is done.
pub async fn serve(options: Options) {
    let mut stream = BufReader::new(join(stdin(), stdout()));
    if serve_messages(&options, &mut stream).await.is_some() {
        serve_channels(options, Channels::over(stream)).await;
    }
}

async fn serve_channels<S: AsyncRead + AsyncWrite + Send + 'static>(
    options: Options,
    mut channels: Channels<S>,
) {
    let program = || Some(FileId::of(&os::installed_program().ok()?.metadata().ok()?));
    let (own_program, mut streams) = (program(), JoinSet::new());
    let mut beats = interval_at(Instant::now(), BEAT);
    loop {
        tokio::select! {
            _ = beats.tick() => channels.beat(),
            Some(_) = streams.join_next() => {}
            received = channels.next() => match received {
                // The session may last for weeks. Ending it makes the other side start the upgrade.
                Some(Received::Opened(_)) if program() != own_program => break,
                Some(Received::Opened(stream)) => {
                    let options = options.clone();
                    streams.spawn(async move { serve_messages(&options, &mut BufReader::new(stream)).await });
                }
                Some(Received::Other) => {}
                None => break,
            },
        }
    }
    drop(channels);
    streams.join_all().await;
}

/// `Some` if the other side has asked for channels, and `None` if the stream is over.
async fn serve_messages<S: AsyncRead + AsyncWrite + Unpin>(
    options: &Options,
    stream: &mut BufReader<S>,
) -> Option<()> {
    say(stream, &Greeting { protocol: PROTOCOL, version: VERSION.into(), has_channels: true })
        .await;
    loop {
        let mut line = Vec::new();
        stream.read_until(b'\n', &mut line).await.ok().filter(|_| line.ends_with(b"\n"))?;
        if line == USE_CHANNELS {
            return Some(());
        }
        let outcome = match Message::parse(&line) {
            Ok(message) => answer(options.clone(), message, stream).await?,
            Err(error) => Err(error),
        };
        match outcome {
            Ok(Hosted(answer, tunnel)) => {
                say(stream, &Reply::Done(answer)).await;
                if let Some(tunnel) = tunnel {
                    connect(stream, tunnel).await;
                    return None;
                }
            }
            Err(error) => say(stream, &Reply::Refused(error)).await,
        }
    }
}

/// Ends when the task's side does, since only an exit can close standard output.
async fn connect(caller: impl AsyncRead + AsyncWrite, task: impl AsyncRead + AsyncWrite) {
    let ((mut from_caller, mut to_caller), (mut from_task, mut to_task)) =
        (split(caller), split(task));
    let upstream = async {
        let _ = copy(&mut from_caller, &mut to_task).await;
        let _ = to_task.shutdown().await;
        std::future::pending::<()>().await;
    };
    tokio::select! {
        () = upstream => {}
        _ = copy(&mut from_task, &mut to_caller) => {}
    }
    let _ = to_caller.shutdown().await;
}

/// A read is given up when the other side hangs up. Anything else is seen through, for a
/// repetition to find.
async fn answer<S: AsyncRead + AsyncWrite + Unpin>(
    options: Options,
    message: Message,
    stream: &mut BufReader<S>,
) -> Option<Result<Hosted>> {
    let mut may_give_up = !message.ask.writes();
    let ((progress, shown), (replies, mut early_replies)) =
        (watch::channel(String::new()), mpsc::unbounded_channel());
    // On another thread, so that a long search neither passes for a cut nor holds up other channels.
    let mut work = pin!(off_thread(answer_other_machine(options, message, progress, replies)));
    let mut beats = interval_at(Instant::now() + BEAT, BEAT);
    let outcome = loop {
        let reply = tokio::select! {
            outcome = &mut work => break outcome,
            Some(reply) = early_replies.recv() => reply,
            _ = beats.tick() => Reply::Beat(shown.borrow().clone()),
            input = stream.fill_buf(), if may_give_up => {
                input.ok()?.first()?;
                may_give_up = false;
                continue;
            }
        };
        say(stream, &reply).await;
    };
    while let Ok(reply) = early_replies.try_recv() {
        say(stream, &reply).await;
    }
    Some(outcome)
}

/// The first newline ends whatever else has written to the stream.
async fn say(stream: &mut (impl AsyncWrite + Unpin), message: &(impl Serialize + Sync)) {
    if stream.write_all(format!("\n{}\n", encode(message)).as_bytes()).await.is_ok() {
        let _ = stream.flush().await;
    }
}
