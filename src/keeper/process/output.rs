//! One of a run's output streams. All that is read from it leaves here with its secrets masked.

use std::{cell::RefCell, io::ErrorKind, sync::Arc};

use tokio::{task::yield_now, time::timeout};

use crate::{
    logs::Stream,
    os::{PipeReader, ReadBuffer},
    secrets::{Masker, Secrets},
};

/// Half of a usual pipe. With this much waiting, the task is about to be held up.
const LARGE_READ: usize = 32 * 1024;
/// A writer that is not ours may hold the pipe, and must not keep the run from ending.
const LONGEST_DRAIN: usize = 16 << 20;

pub struct Output {
    stream: Stream,
    pipe: PipeReader,
    masker: RefCell<Masker>,
}

impl Output {
    pub fn new(stream: Stream, pipe: PipeReader, secrets: Arc<Secrets>) -> Self {
        Self { stream, pipe, masker: RefCell::new(Masker::new(secrets)) }
    }

    /// Passes on the output until the stream is closed.
    pub async fn pump(
        &self,
        on_unmasked: impl Fn(Stream, &[u8]),
        on_output: impl Fn(Stream, &[u8]),
    ) {
        let emit = |bytes: &[u8]| on_output(self.stream, bytes);
        let (mut buffer, mut is_enlarged) = (ReadBuffer::default(), false);
        loop {
            let hold_time = self.masker.borrow().hold_time();
            let read = self.pipe.read(&mut buffer, |chunk| {
                self.masker.borrow_mut().push(chunk, emit);
                on_unmasked(self.stream, chunk);
            });
            let count = match hold_time {
                Some(limit) => timeout(limit, read).await.ok(),
                None => Some(read.await),
            };
            match count {
                None => self.masker.borrow_mut().release(emit),
                Some(0) => return self.masker.borrow_mut().release(emit),
                Some(LARGE_READ..) if !is_enlarged => {
                    self.pipe.enlarge();
                    is_enlarged = true;
                }
                Some(_) => {}
            }
            // Heavy output on one stream must not starve the other, or the socket.
            yield_now().await;
        }
    }

    /// Passes on what is left in the pipe, and returns the pipe if it is still open.
    pub fn drain(&self, on_output: impl Fn(Stream, &[u8])) -> Option<&PipeReader> {
        let emit = |bytes: &[u8]| on_output(self.stream, bytes);
        let (mut buffer, mut masker) = ([0; 4096], self.masker.borrow_mut());
        let is_closed = (0..LONGEST_DRAIN / buffer.len()).find_map(|_| {
            match self.pipe.read_now(&mut buffer) {
                Ok(count @ 1..) => masker.push(&buffer[..count], emit),
                Err(error) => return Some(error.kind() != ErrorKind::WouldBlock),
                Ok(0) => return Some(true),
            }
            None
        });
        masker.release(emit);
        (is_closed != Some(true)).then_some(&self.pipe)
    }
}
