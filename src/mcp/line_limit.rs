//! A bound on one message, which the transport would otherwise buffer whatever its length.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

use crate::error::{Error, Result};

/// Far past every limit on arguments, so that those are refused by name.
const LONGEST_LINE: usize = 64 << 20;

/// An input that ends at a line that is too long.
pub struct LineLimit<R> {
    input: R,
    line_bytes: usize,
    breach: Breach,
}

/// Tells afterwards whether that is why it ended.
#[derive(Clone, Default)]
pub struct Breach(Arc<AtomicBool>);

impl Breach {
    pub fn watch<R>(&self, input: R) -> LineLimit<R> {
        LineLimit { input, line_bytes: 0, breach: self.clone() }
    }

    pub fn check(&self) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(Error::limit(
                "a message is over 64 MiB; end each with a newline, and pass large data in a file",
            )),
            false => Ok(()),
        }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for LineLimit<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.line_bytes > LONGEST_LINE {
            self.breach.0.store(true, Ordering::Relaxed);
            return Poll::Ready(Err(io::ErrorKind::InvalidData.into()));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.input).poll_read(context, buffer))?;
        let read = &buffer.filled()[before..];
        self.line_bytes = match memchr::memrchr(b'\n', read) {
            Some(end) => read.len() - end - 1,
            None => self.line_bytes + read.len(),
        };
        Poll::Ready(Ok(()))
    }
}
