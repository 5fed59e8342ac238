//! A run's standard input. Text is queued, so that a task that does not read blocks nobody.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    io::ErrorKind,
};

use tokio::sync::Notify;

use crate::{
    error::{Error, Result},
    os::{PipeWriter, Terminal},
};

const MAX_UNREAD: usize = 2 << 20;
const END_OF_TRANSMISSION: u8 = 4;

pub struct Input {
    /// Taken by [`Input::feed`], which closes it.
    sink: Cell<Option<PipeWriter>>,
    terminal: Terminal,
    queue: RefCell<VecDeque<u8>>,
    is_open: Cell<bool>,
    is_mid_line: Cell<bool>,
    changed: Notify,
}

impl Input {
    pub fn new(sink: Option<PipeWriter>, terminal: Terminal) -> Self {
        Self {
            is_open: Cell::new(sink.is_some()),
            sink: Cell::new(sink),
            terminal,
            queue: RefCell::default(),
            is_mid_line: Cell::new(false),
            changed: Notify::new(),
        }
    }

    pub fn push(&self, bytes: &[u8]) -> Result<()> {
        let Some(&last) = bytes.last() else { return Ok(()) };
        if !self.is_open.get() {
            return Err(Error::invalid(
                "the task's stdin is closed; a job reads input only if it was started with \
                 interactive or pty, and only until eof",
            ));
        }
        if self.unread() + bytes.len() > MAX_UNREAD {
            return Err(Error::limit(format!(
                "the task has not read {} bytes of earlier input; wait until it does",
                self.unread()
            )));
        }
        self.queue.borrow_mut().extend(bytes);
        self.is_mid_line.set(!matches!(last, b'\n' | b'\r' | END_OF_TRANSMISSION));
        self.changed.notify_one();
        Ok(())
    }

    /// Queues a terminal's answers to queries. They are dropped for a program that only asks and
    /// never reads.
    pub fn answer(&self, bytes: &[u8]) {
        if !bytes.is_empty() && self.is_open.get() && self.unread() < MAX_UNREAD / 2 {
            self.queue.borrow_mut().extend(bytes);
            self.changed.notify_one();
        }
    }

    /// Ends the input after what is queued. A terminal stays open, as it does after Ctrl-D.
    pub fn end(&self) -> Result<()> {
        if self.terminal == Terminal::Stdin {
            // In the middle of a line, the first Ctrl-D only sends that line.
            return self.push(&[END_OF_TRANSMISSION; 2][..1 + usize::from(self.is_mid_line.get())]);
        }
        self.is_open.set(false);
        self.changed.notify_one();
        Ok(())
    }

    /// The bytes that did not even fit in the pipe.
    pub fn unread(&self) -> usize {
        self.queue.borrow().len()
    }

    pub async fn feed(&self) {
        let Some(sink) = self.sink.take() else { return };
        while self.is_open.get() || self.unread() > 0 {
            if self.unread() == 0 {
                self.queue.take();
                self.changed.notified().await;
                continue;
            }
            let Ok(()) = sink.writable().await else { break };
            let mut queue = self.queue.borrow_mut();
            match sink.try_write(queue.as_slices().0) {
                Ok(written) => drop(queue.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_closed_by_the_task) => break,
            }
        }
        self.is_open.set(false);
        self.queue.take();
    }
}
