//! Reading a log, from any process and at any time.

use std::{iter, ops::ControlFlow};

use regex::Regex;

use super::{
    Colour, Cursor, Layout, Log, Stream,
    long::shorten,
    replay::{Replay, Route},
    rewind::{Repeats, lines_back, open_line},
    scan::Scan,
    screen::Row,
    sieve::{Sieve, Stretch},
    style::paint,
    tape::{Snapshot, Tape},
};
use crate::task::Timestamp;

const LONGEST_PROMPT: usize = 512;
const LONGEST_MATCH: usize = 2048;

/// A log as it was at one moment. Nothing here fails: what cannot be read is a gap.
#[derive(Debug)]
pub struct Reader {
    pub(super) snapshot: Snapshot,
    tail: Tail,
}

/// Whether more output may come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tail {
    Growing,
    /// An unterminated last line is complete.
    Finished,
}

/// A complete, cleaned line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub text: String,
    pub stream: Stream,
    pub at: Timestamp,
}

/// The outcome of a search for one line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    pub line: Option<String>,
    /// Where the next search goes on: after the match, or before it if its line is unfinished.
    pub resume: Cursor,
}

impl Reader {
    /// `written` is the end that the status recorded, which tells of output whose files are gone.
    pub fn open(log: &Log, written: u64, tail: Tail) -> Self {
        Self { snapshot: Snapshot::take(log, written), tail }
    }

    /// The log as it was when it ended at `offset`.
    pub fn until(mut self, offset: u64, tail: Tail) -> Self {
        if offset < self.end() {
            (self.snapshot.end, self.tail) = (offset, tail);
        }
        self
    }

    pub fn end(&self) -> u64 {
        self.snapshot.end
    }

    /// Reading on from here gives only later lines, and an unfinished line whole once it ends.
    pub fn end_cursor(&self) -> Cursor {
        match self.tail {
            Tail::Growing => self.cursor_holding_lines(0, self.end()),
            Tail::Finished => self.cursor_at(self.end()),
        }
    }

    pub fn last_output_at(&self) -> Option<Timestamp> {
        let last = self.snapshot.stored_end()? - 1;
        Tape::new(&self.snapshot).span(last).record.map(|record| record.at)
    }

    /// The cleaned line that a growing log ends in the middle of, such as a prompt.
    pub fn unfinished(&self) -> Option<String> {
        prompt(&self.replay(self.end_cursor(), Colour::Drop, None).unfinished())
    }

    /// The first cleaned line after `from` that matches, be it unfinished.
    pub fn find(&self, pattern: &Regex, from: Cursor) -> Found {
        let from = self.adopt(from);
        let matching = |row: &Row| {
            let line = || shorten(&row.text, LONGEST_MATCH, row.origin.cut_from, Some(pattern));
            pattern.is_match(&row.text).then(line)
        };
        let mut found = Found { line: None, resume: from };
        let mut replay = self.replay(from, Colour::Drop, Some(pattern));
        let end = replay.run(self.route(from, Some(pattern)), &mut |row: Row| {
            found = Found { line: matching(&row), resume: row.origin.after };
            if found.line.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        match end.continue_value() {
            Some(resume) => Found { line: replay.unfinished().iter().find_map(matching), resume },
            None => found,
        }
    }

    /// Gives the complete lines after `from`, unfolded, and returns the cursor after the last given.
    pub fn lines(
        &self,
        from: Cursor,
        colour: Colour,
        mut each: impl FnMut(Line) -> ControlFlow<()>,
    ) -> Cursor {
        let from = self.adopt(from);
        let mut cursor = from;
        let end = self.replay(from, colour, None).run(self.route(from, None), &mut |row: Row| {
            let Row { text, styles, origin, .. } = row;
            let text = if styles.is_empty() { text } else { paint(&text, &styles) };
            cursor = origin.after;
            each(Line { text, stream: origin.stream, at: origin.at })
        });
        end.continue_value().unwrap_or(cursor)
    }

    /// The cursor before the last `count` complete lines at or after `from`.
    pub fn last_lines_start(&self, from: u64, count: usize) -> Cursor {
        let from = from.min(self.end());
        let mut tape = Tape::new(&self.snapshot);
        let (start, _) =
            lines_back(&mut tape, &Stream::BOTH, from..self.end(), count, Repeats::Apart);
        let start = self.cursor_holding_lines(from, start);
        // That counted newlines, but the end of a run ends lines too.
        let mut found = 0_usize;
        self.lines(start, Colour::Drop, |_| {
            found += 1;
            ControlFlow::Continue(())
        });
        if found <= count {
            return start;
        }
        self.lines(start, Colour::Drop, |_| {
            found -= 1;
            if found > count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    }

    /// The bytes from `from` on, as they were written and without the gaps; and the next offset.
    pub fn raw(&self, from: u64, max_bytes: usize) -> (Vec<u8>, u64) {
        let mut tape = Tape::new(&self.snapshot);
        let (mut raw, mut position) = (Vec::new(), from);
        while position < self.end() && raw.len() < max_bytes {
            let span = tape.span(position);
            let end = span.range.end.min(self.end());
            if span.record.is_none() {
                position = end;
                continue;
            }
            let bytes = tape.first_bytes(position..end);
            let bytes = &bytes[..bytes.len().min(max_bytes - raw.len())];
            raw.extend_from_slice(bytes);
            position += bytes.len() as u64;
        }
        (raw, position)
    }

    pub(super) fn cursor_at(&self, offset: u64) -> Cursor {
        Cursor::bare(self.snapshot.log_id, offset)
    }

    /// Another log's cursor says nothing about this one, of which all is still to be read.
    pub(super) fn adopt(&self, cursor: Cursor) -> Cursor {
        if cursor.log_id == self.snapshot.log_id { cursor } else { self.cursor_at(0) }
    }

    /// From `from` to the end: everything, or only where `pattern` may match.
    pub(super) fn route<'a>(&'a self, from: Cursor, pattern: Option<&'a Regex>) -> Route<'a> {
        let end = self.end();
        let stretches: Box<dyn Iterator<Item = Stretch>> = match pattern {
            Some(pattern) => Box::new(Sieve::new(&self.snapshot, from, end, pattern)),
            None => Box::new(iter::once(Stretch::of_both(from.position..end))),
        };
        Route { stretches, lanes: Layout::Merged.lanes(), context: 0, end, tail: self.tail }
    }

    fn replay<'a>(&'a self, from: Cursor, colour: Colour, sought: Option<&'a Regex>) -> Replay<'a> {
        Replay::new(Scan::new(&self.snapshot, from, Repeats::Apart, sought), colour)
    }

    /// The cursor at `position` that holds back the lines unfinished there, as far back as `floor`.
    fn cursor_holding_lines(&self, floor: u64, position: u64) -> Cursor {
        let mut tape = Tape::new(&self.snapshot);
        let lines = Stream::BOTH.map(|stream| open_line(&mut tape, stream, floor..position));
        Cursor {
            held: lines.map(|line| (line.len > 0).then_some(line)),
            ..self.cursor_at(position)
        }
    }
}

/// The latest of the unfinished lines, cut short.
pub(super) fn prompt(unfinished: &[Row]) -> Option<String> {
    unfinished.last().map(|row| shorten(&row.text, LONGEST_PROMPT, row.origin.cut_from, None))
}
