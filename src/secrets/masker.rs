//! Masks one stream of output, in which a secret may be split over any number of writes.

use std::{mem, sync::Arc, time::Duration};

use super::{Secrets, TELLING_BYTES};

/// Less than the quiet after which output counts as a prompt, and too little for a typist to notice.
const SHORT_HOLD: Duration = Duration::from_millis(30);
const LONG_HOLD: Duration = Duration::from_secs(2);
/// A program that buffers its output writes multiples of this.
const BLOCK_BYTES: usize = 4096;

pub struct Masker {
    secrets: Arc<Secrets>,
    /// The end of the output so far, if it is the beginning of a secret.
    tail: Vec<u8>,
    /// How much of `tail` was passed on all the same. If the secret's rest follows, that is masked.
    released: usize,
    /// The last write was a full buffer, which ends anywhere and is never a prompt.
    ends_block: bool,
}

impl Masker {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, tail: Vec::new(), released: 0, ends_block: false }
    }

    /// Passes on `chunk` with its secrets replaced, less an end that may be the beginning of one.
    pub fn push(&mut self, mut chunk: &[u8], mut emit: impl FnMut(&[u8])) {
        let Some(longest) = self.secrets.all.first().map(|it| it.value.len()) else {
            return emit(chunk);
        };
        self.ends_block = chunk.len().is_multiple_of(BLOCK_BYTES);
        // Only as much of a large chunk is copied as it takes to decide on the tail.
        while !self.tail.is_empty() && !chunk.is_empty() {
            let (head, rest) = chunk.split_at(chunk.len().min(longest.max(BLOCK_BYTES)));
            let joined = [&mem::take(&mut self.tail), head].concat();
            self.take(&joined, &mut emit);
            chunk = rest;
        }
        if !chunk.is_empty() {
            self.take(chunk, &mut emit);
        }
    }

    /// How long to wait for more output before [`Masker::release`], if that is needed at all.
    pub fn hold_time(&self) -> Option<Duration> {
        match self.tail.len() {
            length if length == self.released || self.ends_block => None,
            ..TELLING_BYTES => Some(SHORT_HOLD),
            _ => Some(LONG_HOLD),
        }
    }

    /// Passes on what is held back, since it may be the end of a prompt, or of all output.
    pub fn release(&mut self, emit: impl FnMut(&[u8])) {
        self.replace(&self.tail, |_| self.tail.len(), emit);
        self.released = self.tail.len();
    }

    fn take(&mut self, text: &[u8], emit: impl FnMut(&[u8])) {
        let unfinished = |from| self.secrets.find_unfinished(text, from);
        let end = self.replace(text, |from| unfinished(from).map_or(text.len(), |it| it.0), emit);
        self.tail = text[end..].into();
        self.released = self.released.saturating_sub(end);
    }

    /// Emits `text` masked, in one piece, and returns how far that went. `end_after` gives the
    /// first place from an offset on at which to stop.
    fn replace(
        &self,
        text: &[u8],
        end_after: impl Fn(usize) -> usize,
        mut emit: impl FnMut(&[u8]),
    ) -> usize {
        let unreleased = |from: usize, to: usize| &text[from.max(self.released).min(to)..to];
        let (mut masked, mut done, mut end) = (Vec::new(), 0, end_after(0));
        while let Some((start, secret)) = self.secrets.find(text, done).filter(|it| it.0 < end) {
            masked.extend_from_slice(unreleased(done, start));
            done = start + secret.value.len();
            if done > self.released {
                masked.extend_from_slice(format!("[{}]", secret.name).as_bytes());
            }
            if done > end {
                end = end_after(done);
            }
        }
        let rest = unreleased(done, end);
        if !masked.is_empty() {
            masked.extend_from_slice(rest);
            emit(&masked);
        } else if !rest.is_empty() {
            emit(rest);
        }
        end
    }
}
