//! Many byte streams over one, each with its own flow control.
//!
//! A frame is a line of JSON, so that whatever else writes to the stream, such as a job that a
//! login profile started, can be skipped. Frames are numbered, and a lost one ends the stream.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    io::{
        AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
        DuplexStream, ReadHalf, duplex, split,
    },
    sync::{
        Semaphore,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
    task::JoinSet,
};

/// A frame then fits in 4096 bytes, which a pipe takes whole even while others write to it.
const CHUNK_BYTES: usize = 3000;
/// How many chunks of one channel may be on their way. A slow reader holds up only its own channel.
const WINDOW: usize = 128;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Frame {
    /// Only one side opens channels, and it chooses their ids.
    Open,
    /// In Base64.
    Data(String),
    /// One chunk was passed on, so another may be sent.
    Taken,
    /// The sender sends no more data.
    End,
    /// The sender takes no more data.
    Refuse,
    /// A sign of life.
    Beat,
}

pub struct Channels<S> {
    input: BufReader<ReadHalf<S>>,
    line: Vec<u8>,
    received: u64,
    frames: UnboundedSender<(u64, Frame)>,
    channels: HashMap<u64, Channel>,
    last_id: u64,
    /// Each gives its channel's id when both directions have ended.
    pumps: JoinSet<u64>,
}

struct Channel {
    chunks: Option<UnboundedSender<Vec<u8>>>,
    window: Arc<Semaphore>,
}

pub enum Received {
    /// The other side has opened a channel.
    Opened(DuplexStream),
    Other,
}

impl<S: AsyncRead + AsyncWrite + Send + 'static> Channels<S> {
    pub fn over(stream: S) -> Self {
        let (input, mut output) = split(stream);
        let (frames, mut queue) = unbounded_channel();
        tokio::spawn(async move {
            for number in 0_u64.. {
                let Some((id, frame)) = queue.recv().await else { break };
                // The first newline ends whatever else has written to the stream.
                let line = format!("\n{}\n", json!([number, id, frame]));
                if output.write_all(line.as_bytes()).await.and(output.flush().await).is_err() {
                    break;
                }
            }
        });
        let (input, line) = (BufReader::new(input), Vec::new());
        Self {
            input,
            line,
            received: 0,
            frames,
            channels: HashMap::new(),
            last_id: 0,
            pumps: JoinSet::new(),
        }
    }

    /// Joins `stream` to a new channel.
    pub fn open(&mut self, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
        self.last_id += 1;
        let _ = self.frames.send((self.last_id, Frame::Open));
        self.attach(self.last_id, stream);
    }

    pub fn beat(&self) {
        let _ = self.frames.send((0, Frame::Beat));
    }

    pub fn is_idle(&self) -> bool {
        self.channels.is_empty()
    }

    /// Handles the next frame. `None` when the stream has ended or is damaged. Safe to cancel.
    pub async fn next(&mut self) -> Option<Received> {
        let (number, id, frame): (u64, u64, Frame) = loop {
            self.input.read_until(b'\n', &mut self.line).await.ok().filter(|&count| count > 0)?;
            if let Ok(frame) = serde_json::from_slice(&std::mem::take(&mut self.line)) {
                break frame;
            }
        };
        if number != self.received {
            return None;
        }
        self.received += 1;
        while let Some(Ok(ended)) = self.pumps.try_join_next() {
            self.channels.remove(&ended);
        }
        match (frame, self.channels.get_mut(&id)) {
            (Frame::Open, _) => {
                let (ours, theirs) = duplex(16 * CHUNK_BYTES);
                self.attach(id, ours);
                return Some(Received::Opened(theirs));
            }
            (Frame::Data(text), Some(Channel { chunks: Some(chunks), .. })) => {
                let _ = chunks.send(BASE64_STANDARD.decode(text).ok()?);
            }
            (Frame::Taken, Some(channel)) => channel.window.add_permits(1),
            (Frame::End, Some(channel)) => channel.chunks = None,
            (Frame::Refuse, Some(channel)) => channel.window.close(),
            _ => {}
        }
        Some(Received::Other)
    }

    fn attach(&mut self, id: u64, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
        let ((sender, chunks), window) = (unbounded_channel(), Arc::new(Semaphore::new(WINDOW)));
        self.channels.insert(id, Channel { chunks: Some(sender), window: window.clone() });
        let frames = self.frames.clone();
        let send = move |frame| drop(frames.send((id, frame)));
        self.pumps.spawn(async move {
            let (reader, writer) = split(stream);
            tokio::join!(
                send_chunks(reader, &window, &send),
                deliver_chunks(chunks, writer, &send)
            );
            id
        });
    }
}

async fn send_chunks(mut reader: impl AsyncRead + Unpin, window: &Semaphore, send: impl Fn(Frame)) {
    let mut chunk = [0; CHUNK_BYTES];
    while let Ok(permit) = window.acquire().await
        && let Ok(length @ 1..) = reader.read(&mut chunk).await
    {
        permit.forget();
        send(Frame::Data(BASE64_STANDARD.encode(&chunk[..length])));
    }
    send(Frame::End);
}

async fn deliver_chunks(
    mut chunks: UnboundedReceiver<Vec<u8>>,
    mut writer: impl AsyncWrite + Unpin,
    send: impl Fn(Frame),
) {
    while let Some(chunk) = chunks.recv().await {
        if writer.write_all(&chunk).await.is_err() {
            return send(Frame::Refuse);
        }
        send(Frame::Taken);
    }
    let _ = writer.shutdown().await;
}

#[cfg(test)]
mod tests {
    use tokio::io::copy;

    use super::*;

    /// Runs both sides. Each stream that is sent in gets a channel, whose far end comes out.
    fn connect() -> (UnboundedSender<DuplexStream>, UnboundedReceiver<DuplexStream>) {
        let (near, far) = duplex(4096);
        let ((opener, mut to_open), (acceptor, opened)) =
            (unbounded_channel(), unbounded_channel());
        let (mut near, mut far) = (Channels::over(near), Channels::over(far));
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    Some(stream) = to_open.recv() => near.open(stream),
                    _ = near.next() => {}
                    received = far.next() => if let Some(Received::Opened(stream)) = received {
                        acceptor.send(stream).unwrap();
                    },
                }
            }
        });
        (opener, opened)
    }

    #[tokio::test]
    async fn a_channel_that_is_not_read_holds_up_only_its_own_writer() {
        let (opener, mut opened) = connect();
        let mut open = async || {
            let (ours, theirs) = duplex(4096);
            opener.send(theirs).unwrap();
            (ours, opened.recv().await.unwrap())
        };
        let ((mut stalled, stalled_end), (mut other, mut other_end)) = (open().await, open().await);
        let flood =
            tokio::spawn(async move { copy(&mut tokio::io::repeat(0), &mut stalled).await });
        let sent: Vec<u8> = (0..3 * WINDOW * CHUNK_BYTES).map(|at| (at % 251) as u8).collect();
        let mut received = Vec::new();
        let send = async { other.write_all(&sent).await.and(other.shutdown().await) };
        tokio::try_join!(send, other_end.read_to_end(&mut received)).unwrap();
        assert!(received == sent && !flood.is_finished());

        drop(stalled_end);
        assert!(flood.await.unwrap().is_err());
    }

    #[tokio::test]
    async fn other_output_is_skipped_and_a_lost_frame_ends_the_stream() {
        let (mut raw, stream) = duplex(4096);
        let mut channels = Channels::over(stream);
        raw.write_all(b"You have mail.\n[0,1,\"open\"]\n{\n[2,1,\"end\"]\n").await.unwrap();
        assert!(matches!(channels.next().await, Some(Received::Opened(_))));
        assert!(channels.next().await.is_none());
    }
}
