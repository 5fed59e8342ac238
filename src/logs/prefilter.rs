//! The fast first pass of a search: finds the few regions of a log that are worth cleaning line by
//! line. It may report a region that has no match, but never misses one that has.

use std::{borrow::Cow, ops::Range};

use memchr::memrchr;
use regex::{Regex, RegexBuilder};

use super::{
    Cursor,
    escapes::{printable, strip},
    segments::{SegmentReader, Snapshot},
};

const REGION_BYTES: u64 = 8 * 1024;
/// A longer line is reported as a possible match without being searched.
const MAX_LINE_BYTES: usize = 16 * 1024;

/// A range of offsets in which a wanted line may end.
#[derive(Debug, Clone)]
pub struct Region {
    pub range: Range<u64>,
    /// For stdout and for stderr, whether the line may be of that stream.
    pub streams: [bool; 2],
}

impl Region {
    pub fn of_both(range: Range<u64>) -> Self {
        Self { range, streams: [true; 2] }
    }
}

/// Yields the regions in which a matching line may end, oldest first. Unfinished last lines are not
/// searched.
pub struct Prefilter<'a> {
    segments: SegmentReader<'a>,
    rest: Range<u64>,
    /// `None` if the pattern works only on single lines, so that every region is reported.
    pattern: Option<Cow<'a, Regex>>,
    pending: [Pending; 2],
    scratch: Vec<u8>,
}

/// One stream's bytes that have not been searched yet.
struct Pending {
    bytes: Vec<u8>,
    /// Whether the first line began before `bytes` does.
    starts_mid_line: bool,
}

impl<'a> Prefilter<'a> {
    pub fn new(snapshot: &'a Snapshot, from: Cursor, until: u64, pattern: &'a Regex) -> Self {
        Self {
            segments: SegmentReader::new(snapshot),
            rest: from.position..until,
            pattern: for_many_lines(pattern),
            pending: from
                .partial
                .map(|partial| Pending { bytes: Vec::new(), starts_mid_line: partial.is_some() }),
            scratch: Vec::new(),
        }
    }

    /// Reads the next region into the buffers of its streams.
    fn read_region(&mut self) {
        let stop = self.rest.end.min(self.rest.start + REGION_BYTES);
        while self.rest.start < stop {
            let span = self.segments.span(self.rest.start);
            if span.breaks_lines_at(self.rest.start) {
                self.pending.iter_mut().for_each(Pending::end_line);
            }
            let Some(record) = span.record else {
                self.rest.start = span.range.end.min(self.rest.end);
                continue;
            };
            let bytes = self.segments.first_bytes(self.rest.start..span.range.end.min(stop));
            self.pending[record.stream.index()].bytes.extend_from_slice(bytes);
            self.rest.start += bytes.len() as u64;
        }
    }
}

impl Iterator for Prefilter<'_> {
    type Item = Region;

    fn next(&mut self) -> Option<Region> {
        while !self.rest.is_empty() {
            let start = self.rest.start;
            self.read_region();
            let streams = self.pending.each_mut().map(|pending| {
                pending.search_lines(|lines| {
                    let stripped = strip(lines, &mut self.scratch);
                    let matches = |pattern: &Regex| pattern.is_match(&printable(stripped.text));
                    stripped.redraws || self.pattern.as_deref().is_none_or(matches)
                })
            });
            if streams.contains(&true) {
                return Some(Region { range: start..self.rest.start, streams });
            }
        }
        None
    }
}

impl Pending {
    fn end_line(&mut self) {
        if self.bytes.last().map_or(self.starts_mid_line, |&last| last != b'\n') {
            self.bytes.push(b'\n');
        }
    }

    /// Removes the complete lines, and returns whether one of them may match.
    fn search_lines(&mut self, may_match: impl FnOnce(&[u8]) -> bool) -> bool {
        let Some(newline) = memrchr(b'\n', &self.bytes) else {
            if self.bytes.len() > MAX_LINE_BYTES {
                self.bytes.clear();
                self.starts_mid_line = true;
            }
            return false;
        };
        let passes = self.starts_mid_line || may_match(&self.bytes[..newline]);
        self.bytes.drain(..=newline);
        self.starts_mid_line = false;
        passes
    }
}

/// A pattern that matches a text whenever `pattern` matches one of its lines.
fn for_many_lines(pattern: &Regex) -> Option<Cow<'_, Regex>> {
    let mut parser = regex_syntax::ParserBuilder::new().multi_line(true).build();
    let anchors = parser.parse(pattern.as_str()).ok()?.properties().look_set();
    if anchors.contains_anchor_haystack() {
        None
    } else if anchors.contains_anchor_line() {
        RegexBuilder::new(pattern.as_str()).multi_line(true).build().ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(pattern))
    }
}
