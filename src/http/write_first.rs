//! Adapts a connection so that hyper copes with home-made servers.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::oneshot,
};

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// A connection that is not read until the request is on its way. Some servers, such as
/// `nc -l <answer`, send before they are asked, and hyper would take that for an error.
pub struct WriteFirstStream {
    stream: Box<dyn Stream>,
    has_written: bool,
    status: Option<oneshot::Sender<u16>>,
}

impl WriteFirstStream {
    /// The receiver gets the status, if the first bytes that arrive are a status line.
    pub fn new(stream: Box<dyn Stream>) -> (Self, oneshot::Receiver<u16>) {
        let (sender, receiver) = oneshot::channel();
        (Self { stream, has_written: false, status: Some(sender) }, receiver)
    }
}

fn status_in(bytes: &[u8]) -> Option<u16> {
    let text = bytes.strip_prefix(b"HTTP/1.")?.utf8_chunks().next()?.valid();
    text.split_ascii_whitespace().nth(1)?.parse().ok().filter(|status| *status >= 200)
}

impl AsyncRead for WriteFirstStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if !self.has_written {
            return Poll::Pending;
        }
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if let Some(sender) = self.status.take()
            && let Some(status) = status_in(buffer.filled())
        {
            let _ = sender.send(status);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WriteFirstStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // One task both reads and writes, so this wakes the read that was put off.
        if !std::mem::replace(&mut self.has_written, true) {
            context.waker().wake_by_ref();
        }
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
