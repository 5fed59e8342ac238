//! A run's last output, which the keeper holds in a small buffer in case the files are lost.

use std::collections::VecDeque;

use super::{
    Colour, Stream,
    budget::{LastEntries, fit},
    entry::Format,
    scan::LineMeta,
    screen::Screens,
};

const KEPT_BYTES: usize = 4096;
const LINES: usize = 20;
const FORMAT: Format = Format { max_bytes: 1536, timestamps: false, grep: None };

/// The last bytes of both streams, in arrival order.
#[derive(Debug, Default)]
pub struct Recent {
    bytes: VecDeque<u8>,
    /// The stream of each byte.
    streams: VecDeque<Stream>,
    overflowed: bool,
}

impl Recent {
    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        let new = &bytes[bytes.len().saturating_sub(KEPT_BYTES)..];
        self.overflowed |= self.bytes.len() + bytes.len() > KEPT_BYTES;
        let excess = (self.bytes.len() + new.len()).saturating_sub(KEPT_BYTES);
        self.bytes.drain(..excess);
        self.streams.drain(..excess);
        self.bytes.extend(new);
        self.streams.resize(self.bytes.len(), stream);
    }

    /// The last lines, cleaned and folded.
    pub fn lines(&self) -> String {
        let mut screens = Screens::new(Colour::Drop);
        let mut lines = [Vec::new(), Vec::new()];
        if let Some(stream) = self.streams.front().filter(|_| self.overflowed) {
            lines[stream.index()].extend("…".bytes());
        }
        for (&stream, &byte) in self.streams.iter().zip(&self.bytes) {
            let line = &mut lines[stream.index()];
            if byte == b'\n' {
                screens.draw(line, LineMeta::without_position(stream));
                line.clear();
            } else {
                line.push(byte);
            }
        }
        for (line, stream) in lines.iter().zip(Stream::BOTH) {
            screens
                .draw(line, LineMeta { terminated: false, ..LineMeta::without_position(stream) });
        }
        let mut last = LastEntries::new(LINES, FORMAT);
        screens.drain().for_each(|row| last.push(row.into()));
        if self.overflowed {
            last.mark_incomplete();
        }
        fit(vec![last], FORMAT).texts.concat()
    }
}
