//! Splits the two interleaved streams into raw lines, in the order in which they end.

use memchr::memchr;
use regex::Regex;

use super::{
    Cursor, Section, Stream,
    cursor::PartialLine,
    long_lines::LineBuffer,
    rewind::{Repeats, last_true},
    segments::{SegmentReader, Snapshot},
};
use crate::task::Timestamp;

/// All that is known of a line besides its bytes.
#[derive(Debug, Clone, Copy)]
pub struct LineMeta {
    pub stream: Stream,
    /// When its last byte came.
    pub at: Timestamp,
    pub start: u64,
    pub after: Cursor,
    /// How many identical lines it stands for.
    pub count: u64,
    /// Whether it was ended by a newline, rather than by a gap or the end of a run.
    pub terminated: bool,
    /// Its whole length, if its middle was left out.
    pub cut_from: Option<u64>,
}

impl LineMeta {
    /// The metadata of a line that does not come from a log's files.
    pub fn without_position(stream: Stream) -> Self {
        let (at, after) = (Timestamp::from_millis(0), Cursor::at_position(0, 0));
        Self { stream, at, start: 0, after, count: 1, terminated: true, cut_from: None }
    }
}

/// Reads raw lines in forward order.
pub struct Scan<'a> {
    pub segments: SegmentReader<'a>,
    position: u64,
    /// For each stream, the bytes before this offset are skipped unread.
    wanted_from: [u64; 2],
    open: [OpenLine<'a>; 2],
    repeats: Repeats,
    /// The bytes of the line that was returned last.
    line: Vec<u8>,
    /// How many bytes of the starting cursor's unfinished lines are no longer on disk.
    pub lost: u64,
}

#[derive(Clone)]
struct OpenLine<'a> {
    buffer: LineBuffer<'a>,
    start: u64,
    at: Timestamp,
}

impl<'a> Scan<'a> {
    /// Continues at `from`. A line that is too long to keep still keeps a match of `pattern`.
    pub fn new(
        snapshot: &'a Snapshot,
        from: Cursor,
        repeats: Repeats,
        pattern: Option<&'a Regex>,
    ) -> Self {
        let wanted_from =
            from.partial.map(|partial| partial.map_or(from.position, |partial| partial.start));
        let open =
            OpenLine { buffer: LineBuffer::new(pattern), start: 0, at: Timestamp::from_millis(0) };
        let mut scan = Self {
            segments: SegmentReader::new(snapshot),
            position: wanted_from[0].min(wanted_from[1]),
            wanted_from,
            open: [open.clone(), open],
            repeats,
            line: Vec::new(),
            lost: 0,
        };
        while scan.next_line(from.position).is_some() {}
        let partial =
            from.partial.iter().flatten().fold(0, |sum, partial| partial.len.saturating_add(sum));
        scan.lost = partial.saturating_sub(scan.open.iter().map(|line| line.buffer.len()).sum());
        scan
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn cursor(&self) -> Cursor {
        let partial = self.open.each_ref().map(|line| {
            (line.buffer.len() > 0)
                .then(|| PartialLine { start: line.start, len: line.buffer.len() })
        });
        Cursor { log_id: self.segments.snapshot.log_id, position: self.position, partial }
    }

    /// Skips the streams that are not in `section`.
    pub fn restrict(&mut self, section: Section) {
        for stream in Stream::BOTH.into_iter().filter(|stream| !section.contains(stream)) {
            self.skip(stream, u64::MAX);
        }
    }

    /// Skips `stream` up to `line_start`, which lies ahead.
    pub fn skip(&mut self, stream: Stream, line_start: u64) {
        self.open[stream.index()].buffer.take(&mut self.line);
        self.wanted_from[stream.index()] = line_start;
    }

    /// Jumps over the bytes that both streams skip. Call it after [`Self::skip`] for each.
    pub fn jump_to_wanted(&mut self) {
        self.position = self.position.max(self.wanted_from[0].min(self.wanted_from[1]));
    }

    /// The next line that ends by `stop`, without its newline.
    pub fn next_line(&mut self, stop: u64) -> Option<(&[u8], LineMeta)> {
        while self.position < stop {
            let span = self.segments.span(self.position);
            if span.breaks_lines_at(self.position) && self.earliest_open().is_some() {
                return self.next_unterminated();
            }
            let end = span.range.end.min(stop);
            let Some(record) = span.record else {
                self.position = end;
                continue;
            };
            let index = record.stream.index();
            if self.position < self.wanted_from[index] {
                self.position = end.min(self.wanted_from[index]);
                continue;
            }
            let (open, bytes) =
                (&mut self.open[index], self.segments.first_bytes(self.position..end));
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
            let folds = is_new && self.repeats == Repeats::Folded;
            let count = 1 + if folds { last_true(repeated) } else { 0 };
            self.position += (count * len) as u64;
            let meta = LineMeta { count: count as u64, ..self.close(record.stream) };
            return Some((&self.line, meta));
        }
        None
    }

    /// Ends and returns the oldest of the lines that are unfinished here.
    pub fn next_unterminated(&mut self) -> Option<(&[u8], LineMeta)> {
        let stream = self.earliest_open()?;
        let meta = LineMeta { terminated: false, ..self.close(stream) };
        Some((&self.line, meta))
    }

    fn earliest_open(&self) -> Option<Stream> {
        let line = |stream: &Stream| &self.open[stream.index()];
        let open = Stream::BOTH.into_iter().filter(|stream| line(stream).buffer.len() > 0);
        open.min_by_key(|stream| (line(stream).at, line(stream).start))
    }

    fn close(&mut self, stream: Stream) -> LineMeta {
        let open = &mut self.open[stream.index()];
        let cut_from = open.buffer.take(&mut self.line);
        let (at, start) = (open.at, open.start);
        LineMeta { stream, at, start, after: self.cursor(), count: 1, terminated: true, cut_from }
    }
}
