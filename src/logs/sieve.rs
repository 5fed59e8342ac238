//! The fast half of a search: finds the few stretches of a log that are worth cleaning line by line.
//! It may pass a stretch that has no match, but never holds back one that has.

use std::{borrow::Cow, ops::Range};

use memchr::memrchr;
use regex::{Regex, RegexBuilder};

use super::{
    Cursor,
    escapes::{printable, strip},
    tape::{Snapshot, Tape},
};

const STRETCH_BYTES: u64 = 8 * 1024;
/// A longer line is passed without a look.
const LONGEST_LINE: usize = 16 * 1024;

/// Offsets in which a wanted line may end.
#[derive(Debug, Clone)]
pub struct Stretch {
    pub range: Range<u64>,
    /// Whether it may be a line of stdout, and of stderr.
    pub streams: [bool; 2],
}

impl Stretch {
    pub fn of_both(range: Range<u64>) -> Self {
        Self { range, streams: [true; 2] }
    }
}

/// The stretches in which a matching line may end, oldest first. Unfinished last lines are not tried.
pub struct Sieve<'a> {
    tape: Tape<'a>,
    rest: Range<u64>,
    /// None if the pattern can only be tried on one line at a time.
    pattern: Option<Cow<'a, Regex>>,
    pending: [Pending; 2],
    scratch: Vec<u8>,
}

/// One stream's bytes that have not been tried yet.
struct Pending {
    bytes: Vec<u8>,
    /// The first line began before `bytes` does.
    headless: bool,
}

impl<'a> Sieve<'a> {
    pub fn new(snapshot: &'a Snapshot, from: Cursor, until: u64, pattern: &'a Regex) -> Self {
        Self {
            tape: Tape::new(snapshot),
            rest: from.position..until,
            pattern: for_many_lines(pattern),
            pending: from.held.map(|held| Pending { bytes: Vec::new(), headless: held.is_some() }),
            scratch: Vec::new(),
        }
    }

    /// Sorts the next bytes by stream.
    fn gather(&mut self) {
        let stop = self.rest.end.min(self.rest.start + STRETCH_BYTES);
        while self.rest.start < stop {
            let span = self.tape.span(self.rest.start);
            if span.breaks_lines_at(self.rest.start) {
                self.pending.iter_mut().for_each(Pending::end_line);
            }
            let Some(record) = span.record else {
                self.rest.start = span.range.end.min(self.rest.end);
                continue;
            };
            let bytes = self.tape.first_bytes(self.rest.start..span.range.end.min(stop));
            self.pending[record.stream.slot()].bytes.extend_from_slice(bytes);
            self.rest.start += bytes.len() as u64;
        }
    }
}

impl Iterator for Sieve<'_> {
    type Item = Stretch;

    fn next(&mut self) -> Option<Stretch> {
        while !self.rest.is_empty() {
            let start = self.rest.start;
            self.gather();
            let streams = self.pending.each_mut().map(|pending| {
                pending.try_lines(|lines| {
                    let stripped = strip(lines, &mut self.scratch);
                    let matches = |pattern: &Regex| pattern.is_match(&printable(stripped.text));
                    stripped.redraws || self.pattern.as_deref().is_none_or(matches)
                })
            });
            if streams.contains(&true) {
                return Some(Stretch { range: start..self.rest.start, streams });
            }
        }
        None
    }
}

impl Pending {
    fn end_line(&mut self) {
        if self.bytes.last().map_or(self.headless, |&last| last != b'\n') {
            self.bytes.push(b'\n');
        }
    }

    /// Takes away the complete lines, and tells whether one of them may match.
    fn try_lines(&mut self, may_match: impl FnOnce(&[u8]) -> bool) -> bool {
        let Some(newline) = memrchr(b'\n', &self.bytes) else {
            if self.bytes.len() > LONGEST_LINE {
                self.bytes.clear();
                self.headless = true;
            }
            return false;
        };
        let passes = self.headless || may_match(&self.bytes[..newline]);
        self.bytes.drain(..=newline);
        self.headless = false;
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
