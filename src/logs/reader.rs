//! Reads a log, from any process and at any time.

use std::{iter, ops::ControlFlow};

use regex::Regex;

use super::{
    Colour, Content, Cursor, Layout, Log, LogState, Stream,
    long_lines::shorten,
    prefilter::{Prefilter, Region},
    replay::{Replay, Selection},
    rewind::{Repeats, lines_back, open_line},
    scan::Scan,
    screen::Row,
    segments::{SegmentReader, Snapshot},
    style::paint,
};
use crate::task::Timestamp;

const MAX_PROMPT_BYTES: usize = 512;
const MAX_MATCH_BYTES: usize = 2048;

/// A log as it was at one moment. No method fails: what cannot be read is treated as a gap.
#[derive(Debug)]
pub struct Reader {
    pub(super) snapshot: Snapshot,
    log_state: LogState,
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
pub struct LineSearch {
    pub line: Option<String>,
    /// Where the next search continues: after the match, or before it if its line is unfinished.
    pub resume: Cursor,
}

impl Reader {
    /// `written` is the end offset in the task's status. It reveals output whose files are gone.
    pub fn open(log: &Log, written: u64, log_state: LogState) -> Self {
        Self { snapshot: Snapshot::take(log, written), log_state }
    }

    /// The log as it was when it ended at `offset`.
    pub fn until(mut self, offset: u64, log_state: LogState) -> Self {
        if offset < self.end() {
            (self.snapshot.end, self.log_state) = (offset, log_state);
        }
        self
    }

    pub fn end(&self) -> u64 {
        self.snapshot.end
    }

    /// A cursor that gives only later lines, and gives an unfinished line whole once it ends.
    pub fn end_cursor(&self) -> Cursor {
        match self.log_state {
            LogState::Growing => self.cursor_holding_lines(0, self.end()),
            LogState::Finished => self.cursor_at(self.end()),
        }
    }

    /// Where the last stretch of output that is not on disk ends, if there is one after `from`.
    pub fn end_of_last_gap(&self, from: u64) -> Option<u64> {
        let has_gap_after = |offset: u64| self.snapshot.missing(offset..self.end()) > 0;
        let (mut before, mut after) = (from.min(self.end()), self.end());
        has_gap_after(before).then(|| {
            while after - before > 1 {
                let middle = before.midpoint(after);
                *(if has_gap_after(middle) { &mut before } else { &mut after }) = middle;
            }
            after
        })
    }

    /// Where the first line that has output from `time` or later begins. A gap counts as late as the
    /// output that follows it, so that a reader is told of it.
    pub fn offset_at(&self, time: Timestamp) -> u64 {
        let mut segments = SegmentReader::new(&self.snapshot);
        let mut is_late = |mut offset: u64| {
            while offset < self.end() {
                let span = segments.span(offset);
                match span.record {
                    Some(record) => return record.at >= time,
                    None => offset = span.range.end,
                }
            }
            true
        };
        let (mut early, mut late) = (0, self.end());
        while early < late {
            let middle = early.midpoint(late);
            if is_late(middle) { late = middle } else { early = middle + 1 }
        }
        if late == self.end() { late } else { self.cursor_holding_lines(0, late).offset() }
    }

    pub fn last_output_at(&self) -> Option<Timestamp> {
        let last = self.snapshot.stored_end()? - 1;
        SegmentReader::new(&self.snapshot).stored_span(last).record.map(|record| record.at)
    }

    /// The cleaned line that a growing log ends in the middle of, such as a prompt.
    pub fn unfinished(&self) -> Option<String> {
        prompt(&self.replay(self.end_cursor(), Colour::Drop, None).unfinished())
    }

    /// The first cleaned line after `from` that matches, even if it is unfinished.
    pub fn find(&self, pattern: &Regex, from: Cursor) -> LineSearch {
        let from = self.own_cursor(from);
        let matching = |row: &Row| {
            let line = || shorten(&row.text, MAX_MATCH_BYTES, row.meta.cut_from, Some(pattern));
            pattern.is_match(&row.text).then(line)
        };
        let mut found = LineSearch { line: None, resume: from };
        let mut replay = self.replay(from, Colour::Drop, Some(pattern));
        let end = replay.run(self.selection(from, Some(pattern)), &mut |row: Row| {
            found = LineSearch { line: matching(&row), resume: row.meta.after };
            if found.line.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        match end.continue_value() {
            Some(resume) => {
                LineSearch { line: replay.unfinished().iter().find_map(matching), resume }
            }
            None => found,
        }
    }

    /// Calls `each` with every complete line after `from`, repeats included, until it breaks.
    /// Returns the cursor after the last line that it was given.
    pub fn lines(
        &self,
        from: Cursor,
        colour: Colour,
        mut each: impl FnMut(Line) -> ControlFlow<()>,
    ) -> Cursor {
        let from = self.own_cursor(from);
        let mut cursor = from;
        let end =
            self.replay(from, colour, None).run(self.selection(from, None), &mut |row: Row| {
                let Row { text, styles, meta, .. } = row;
                let text = if styles.is_empty() { text } else { paint(&text, &styles) };
                cursor = meta.after;
                each(Line { text, stream: meta.stream, at: meta.at })
            });
        end.continue_value().unwrap_or(cursor)
    }

    /// The cursor before the last `count` complete lines at or after `from`.
    pub fn last_lines_start(&self, from: u64, count: usize) -> Cursor {
        let from = from.min(self.end());
        let mut segments = SegmentReader::new(&self.snapshot);
        let (start, _) =
            lines_back(&mut segments, &Stream::BOTH, from..self.end(), count, Repeats::Separate);
        let start = self.cursor_holding_lines(from, start);
        // `lines_back` counts newlines, but the end of a run also ends a line, so there may be
        // more.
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

    /// The stored bytes that the task printed from `from` on, and the offset after them.
    pub fn raw(&self, from: u64, max_bytes: usize) -> (Vec<u8>, u64) {
        self.bytes_without(Content::Transcript, from, max_bytes)
    }

    /// Like [`Self::raw`], but with transcripts in the place of drawings.
    pub fn raw_lines(&self, from: u64, max_bytes: usize) -> (Vec<u8>, u64) {
        self.bytes_without(Content::Drawing, from, max_bytes)
    }

    fn bytes_without(&self, skipped: Content, from: u64, max_bytes: usize) -> (Vec<u8>, u64) {
        let mut segments = SegmentReader::new(&self.snapshot);
        let (mut raw, mut position) = (Vec::new(), from);
        while position < self.end() && raw.len() < max_bytes {
            let span = segments.stored_span(position);
            let end = span.range.end.min(self.end());
            if span.record.is_none_or(|record| record.content == skipped) {
                position = end;
                continue;
            }
            let bytes = segments.first_bytes(position..end);
            let bytes = &bytes[..bytes.len().min(max_bytes - raw.len())];
            raw.extend_from_slice(bytes);
            position += bytes.len() as u64;
        }
        (raw, position)
    }

    pub(super) fn cursor_at(&self, offset: u64) -> Cursor {
        Cursor::at_position(self.snapshot.log_id, offset)
    }

    /// Replaces a cursor of another log by this log's start, since none of this log has been read.
    pub(super) fn own_cursor(&self, cursor: Cursor) -> Cursor {
        if cursor.log_id == self.snapshot.log_id { cursor } else { self.cursor_at(0) }
    }

    /// Selects everything from `from` to the end, or only the regions where `pattern` may match.
    pub(super) fn selection<'a>(
        &'a self,
        from: Cursor,
        pattern: Option<&'a Regex>,
    ) -> Selection<'a> {
        let end = self.end();
        let regions: Box<dyn Iterator<Item = Region>> = match pattern {
            Some(pattern) => Box::new(Prefilter::new(&self.snapshot, from, end, pattern)),
            None => Box::new(iter::once(Region::of_both(from.position..end))),
        };
        Selection {
            regions,
            sections: Layout::Merged.sections(),
            context: 0,
            end,
            log_state: self.log_state,
        }
    }

    fn replay<'a>(
        &'a self,
        from: Cursor,
        colour: Colour,
        pattern: Option<&'a Regex>,
    ) -> Replay<'a> {
        Replay::new(Scan::new(&self.snapshot, from, Repeats::Separate, pattern), colour)
    }

    /// The cursor at `position` that holds back the lines unfinished there, as far back as `floor`.
    fn cursor_holding_lines(&self, floor: u64, position: u64) -> Cursor {
        let mut segments = SegmentReader::new(&self.snapshot);
        let lines = Stream::BOTH.map(|stream| open_line(&mut segments, stream, floor..position));
        Cursor {
            partial: lines.map(|line| (line.len > 0).then_some(line)),
            ..self.cursor_at(position)
        }
    }
}

/// The latest of the unfinished lines, cut short.
pub(super) fn prompt(unfinished: &[Row]) -> Option<String> {
    unfinished.last().map(|row| shorten(&row.text, MAX_PROMPT_BYTES, row.meta.cut_from, None))
}
