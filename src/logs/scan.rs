//! Splits the two interleaved streams into raw lines, in the order in which they end.

use memchr::memchr;
use regex::Regex;

use super::{
    Cursor, Lane, Stream,
    cursor::Held,
    long::LineBuffer,
    rewind::{Repeats, greatest},
    tape::{Snapshot, Tape},
};
use crate::task::Timestamp;

/// All that is known of a line besides its bytes.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    pub stream: Stream,
    /// When its last byte came.
    pub at: Timestamp,
    pub start: u64,
    pub after: Cursor,
    /// How many identical lines it stands for.
    pub count: u64,
    /// By a newline, rather than by a gap or the end of a run.
    pub terminated: bool,
    /// Its whole length, if its middle was left out.
    pub cut_from: Option<u64>,
}

impl Origin {
    /// For a line that does not come from a log's files.
    pub fn unplaced(stream: Stream) -> Self {
        let (at, after) = (Timestamp::from_millis(0), Cursor::bare(0, 0));
        Self { stream, at, start: 0, after, count: 1, terminated: true, cut_from: None }
    }
}

/// A forward read.
pub struct Scan<'a> {
    pub tape: Tape<'a>,
    position: u64,
    /// Each stream's bytes before this offset are passed over unread.
    wanted_from: [u64; 2],
    open: [OpenLine<'a>; 2],
    repeats: Repeats,
    /// The bytes of the line given last.
    line: Vec<u8>,
    /// Bytes that the starting cursor held back, and that are gone since.
    pub lost: u64,
}

#[derive(Clone)]
struct OpenLine<'a> {
    buffer: LineBuffer<'a>,
    start: u64,
    at: Timestamp,
}

impl<'a> Scan<'a> {
    /// Goes on at `from`. Of a line too long to keep, a match of `sought` is kept.
    pub fn new(
        snapshot: &'a Snapshot,
        from: Cursor,
        repeats: Repeats,
        sought: Option<&'a Regex>,
    ) -> Self {
        let wanted_from = from.held.map(|held| held.map_or(from.position, |held| held.start));
        let open =
            OpenLine { buffer: LineBuffer::new(sought), start: 0, at: Timestamp::from_millis(0) };
        let mut scan = Self {
            tape: Tape::new(snapshot),
            position: wanted_from[0].min(wanted_from[1]),
            wanted_from,
            open: [open.clone(), open],
            repeats,
            line: Vec::new(),
            lost: 0,
        };
        while scan.next_line(from.position).is_some() {}
        let held = from.held.iter().flatten().fold(0, |sum, held| held.len.saturating_add(sum));
        scan.lost = held.saturating_sub(scan.open.iter().map(|line| line.buffer.len()).sum());
        scan
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn cursor(&self) -> Cursor {
        let held = self.open.each_ref().map(|line| {
            (line.buffer.len() > 0).then(|| Held { start: line.start, len: line.buffer.len() })
        });
        Cursor { log_id: self.tape.snapshot.log_id, position: self.position, held }
    }

    /// Passes over the streams that are not in `lane`.
    pub fn restrict(&mut self, lane: Lane) {
        for stream in Stream::BOTH.into_iter().filter(|stream| !lane.contains(stream)) {
            self.skip(stream, u64::MAX);
        }
    }

    /// Passes over `stream` up to `line_start`, which lies ahead.
    pub fn skip(&mut self, stream: Stream, line_start: u64) {
        self.open[stream.slot()].buffer.take(&mut self.line);
        self.wanted_from[stream.slot()] = line_start;
    }

    /// Jumps over what neither stream wants. To be called once both have been told.
    pub fn settle(&mut self) {
        self.position = self.position.max(self.wanted_from[0].min(self.wanted_from[1]));
    }

    /// The next line that ends by `stop`, without its newline.
    pub fn next_line(&mut self, stop: u64) -> Option<(&[u8], Origin)> {
        while self.position < stop {
            let span = self.tape.span(self.position);
            if span.breaks_lines_at(self.position) && self.earliest_open().is_some() {
                return self.next_unterminated();
            }
            let end = span.range.end.min(stop);
            let Some(record) = span.record else {
                self.position = end;
                continue;
            };
            let slot = record.stream.slot();
            if self.position < self.wanted_from[slot] {
                self.position = end.min(self.wanted_from[slot]);
                continue;
            }
            let (open, bytes) = (&mut self.open[slot], self.tape.first_bytes(self.position..end));
            let is_new = open.buffer.len() == 0;
            if is_new {
                open.start = self.position;
            }
            open.at = record.at;
            let Some(newline) = memchr(b'\n', bytes) else {
                open.buffer.push(bytes);
                self.position += bytes.len() as u64;
                continue;
            };
            open.buffer.push(&bytes[..newline]);
            let len = newline + 1;
            let repeated = |copies: usize| {
                bytes.get(len..(copies + 1) * len).is_some_and(|later| bytes.starts_with(later))
            };
            let folds = is_new && self.repeats == Repeats::Together;
            let count = 1 + if folds { greatest(repeated) } else { 0 };
            self.position += (count * len) as u64;
            let origin = Origin { count: count as u64, ..self.close(record.stream) };
            return Some((&self.line, origin));
        }
        None
    }

    /// Ends one of the lines that are unfinished here.
    pub fn next_unterminated(&mut self) -> Option<(&[u8], Origin)> {
        let stream = self.earliest_open()?;
        let origin = Origin { terminated: false, ..self.close(stream) };
        Some((&self.line, origin))
    }

    fn earliest_open(&self) -> Option<Stream> {
        let line = |stream: &Stream| &self.open[stream.slot()];
        let open = Stream::BOTH.into_iter().filter(|stream| line(stream).buffer.len() > 0);
        open.min_by_key(|stream| (line(stream).at, line(stream).start))
    }

    fn close(&mut self, stream: Stream) -> Origin {
        let open = &mut self.open[stream.slot()];
        let cut_from = open.buffer.take(&mut self.line);
        let (at, start) = (open.at, open.start);
        Origin { stream, at, start, after: self.cursor(), count: 1, terminated: true, cut_from }
    }
}
