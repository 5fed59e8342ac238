//! One `sh` on a host, taking the commands of many callers.
//!
//! The shell runs commands in the order in which they arrive, so its replies go to the callers in
//! that order. None of the functions of `jobs.sh` waits for a job, so none holds up the others.

use std::{io, time::Duration};

use memchr::memmem;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, split},
    sync::{
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
        oneshot, watch,
    },
    task::JoinSet,
    time::{Interval, MissedTickBehavior, interval, sleep},
};

use super::host::{command_end, command_text, reply_end};
use crate::{api::relay::encode, os::Socket, remote::session::unique_id};

const BEAT: Duration = Duration::from_secs(1);

/// Takes the reply to one command.
type ReplySender = oneshot::Sender<Vec<u8>>;

pub struct SharedShell {
    mark: String,
    output: ReadHalf<Socket>,
    unread: Vec<u8>,
    commands: UnboundedSender<(Vec<u8>, ReplySender)>,
    /// One for each command that was sent and is not answered, oldest first.
    waiting: UnboundedReceiver<ReplySender>,
    /// Changes whenever the host says anything.
    heard: watch::Sender<()>,
    beats: Interval,
    callers: JoinSet<io::Result<()>>,
}

impl SharedShell {
    pub fn over(stream: Socket) -> Self {
        let (mark, (output, mut input)) = (unique_id(), split(stream));
        let (commands, mut queue) = unbounded_channel::<(Vec<u8>, ReplySender)>();
        let (sent, waiting) = unbounded_channel();
        let set_mark = format!("mark={mark}\n");
        tokio::spawn(async move {
            input.write_all(set_mark.as_bytes()).await?;
            while let Some((command, reply)) = queue.recv().await {
                let _ = sent.send(reply);
                input.write_all(&command).await?;
            }
            io::Result::Ok(())
        });
        let mut beats = interval(BEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (unread, heard, callers) = (Vec::new(), watch::Sender::new(()), JoinSet::new());
        Self { mark, output, unread, commands, waiting, heard, beats, callers }
    }

    /// Lets `stream` be used as if it were the shell, after a first line that gives the mark.
    pub fn open(&mut self, stream: Socket) {
        let (mark, commands) = (self.mark.clone(), self.commands.clone());
        self.callers.spawn(serve_caller(stream, mark, commands, self.heard.subscribe()));
    }

    pub fn is_idle(&self) -> bool {
        self.callers.is_empty()
    }

    /// Handles what the shell prints next. `None` when it has ended. Safe to cancel.
    pub async fn next(&mut self) -> Option<()> {
        let end = reply_end(&self.mark);
        let mut searched = self.unread.len().saturating_sub(end.len());
        self.unread.reserve(16 * 1024);
        loop {
            tokio::select! {
                count = self.output.read_buf(&mut self.unread) => {
                    count.ok().filter(|&count| count > 0)?;
                    break;
                }
                Some(_) = self.callers.join_next() => {}
                // A shell sends no heartbeat, so the reply to an empty command serves as one.
                _ = self.beats.tick() => if self.waiting.is_empty() {
                    let command = command_text(":", &self.mark).into_bytes();
                    let _ = self.commands.send((command, oneshot::channel().0));
                },
            }
        }
        while let Some(at) = memmem::find(&self.unread[searched..], end.as_bytes()) {
            let rest = self.unread.split_off(searched + at + end.len());
            let _ = self.waiting.try_recv().ok()?.send(std::mem::replace(&mut self.unread, rest));
            searched = 0;
        }
        self.heard.send_replace(());
        Some(())
    }
}

async fn serve_caller(
    stream: Socket,
    mark: String,
    commands: UnboundedSender<(Vec<u8>, ReplySender)>,
    mut heard: watch::Receiver<()>,
) -> io::Result<()> {
    let (mut stream, end) = (BufReader::new(stream), command_end(&mark));
    stream.write_all(format!("{}\n", encode(&mark)).as_bytes()).await?;
    loop {
        // Only a whole command is passed on, since a part would swallow the next caller's.
        let mut command = Vec::new();
        while !command.ends_with(end.as_bytes()) {
            if stream.read_until(b'\n', &mut command).await? == 0 {
                return Ok(());
            }
        }
        let (sender, mut reply) = oneshot::channel();
        let _ = commands.send((command, sender));
        heard.mark_unchanged();
        let reply = loop {
            tokio::select! {
                reply = &mut reply => break reply.map_err(io::Error::other)?,
                // A long reply, its own or another's, must not look like silence to the caller.
                Ok(()) = async { sleep(BEAT).await; heard.changed().await } => {
                    stream.write_all(b"\n").await?;
                }
            }
        };
        stream.write_all(&reply).await?;
    }
}
