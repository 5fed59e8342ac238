//! Walks backward to find where a forward read should start.

use std::ops::Range;

use memchr::memrchr;

use super::{Section, Stream, cursor::PartialLine, segments::SegmentReader};

/// The most index records of the other stream that a backward search skips.
const MAX_SKIPPED_SPANS: usize = 16 * 1024;
/// The most bytes of repeated lines that a backward search skips.
const MAX_REPEATED_BYTES: usize = 1 << 20;

/// Whether consecutive identical lines are taken as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    Separate,
    Folded,
}

/// Why a backward search ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    /// It found as many lines as were wanted.
    Enough,
    /// It reached the start of its range.
    Start,
    /// The other stream has written too much since the earliest line found.
    TooMuchOtherOutput,
    /// One line repeats too often.
    TooManyRepeats,
}

/// An offset in `range` after which `count` lines of `section` end, or fewer if a limit is met.
pub fn lines_back(
    segments: &mut SegmentReader,
    section: Section,
    range: Range<u64>,
    mut count: usize,
    repeats: Repeats,
) -> (u64, StopReason) {
    let (mut position, mut earliest) = (range.end, range.end);
    let (mut skipped_spans, mut repeated_bytes) = (0, 0);
    while position > range.start {
        let span = segments.span(position - 1);
        let start = span.range.start.max(range.start);
        if span.record.is_none_or(|record| !section.contains(&record.stream)) {
            skipped_spans += 1;
            if skipped_spans > MAX_SKIPPED_SPANS {
                return (earliest, StopReason::TooMuchOtherOutput);
            }
            position = start;
            continue;
        }
        let mut bytes = segments.last_bytes(start..position);
        position -= bytes.len() as u64;
        earliest = position;
        while let Some(newline) = memrchr(b'\n', bytes) {
            let after = position + newline as u64 + 1;
            if count == 0 {
                return (after, StopReason::Enough);
            }
            if repeated_bytes > MAX_REPEATED_BYTES {
                return (after, StopReason::TooManyRepeats);
            }
            count -= 1;
            let repeated = match repeats {
                Repeats::Separate => 0,
                Repeats::Folded => repeats_before_last_line(&bytes[..=newline]),
            };
            repeated_bytes += repeated;
            bytes = &bytes[..newline - repeated];
        }
    }
    (range.start, StopReason::Start)
}

/// The bytes taken by copies of the last line directly before it.
fn repeats_before_last_line(bytes: &[u8]) -> usize {
    let Some(newline) = memrchr(b'\n', &bytes[..bytes.len() - 1]) else { return 0 };
    let line = bytes.len() - newline - 1;
    // The comparison includes the newline before each copy, so that the end of a longer line is not
    // taken for a copy.
    let same = |copies: usize| {
        let start = newline.checked_sub(copies * line);
        start.is_some_and(|start| bytes[start..=newline] == bytes[start + line..])
    };
    last_true(same) * line
}

/// The greatest number for which `holds` is true. It must be true for all smaller numbers too.
pub fn last_true(holds: impl Fn(usize) -> bool) -> usize {
    let mut step = 1;
    while holds(step) {
        step *= 2;
    }
    let mut found = step / 2;
    step /= 4;
    while step > 0 {
        found += if holds(found + step) { step } else { 0 };
        step /= 2;
    }
    found
}

/// The line of `stream` that is unfinished at the end of `range`. If the line may have begun before
/// `range`, its `start` is that of `range`.
pub fn open_line(segments: &mut SegmentReader, stream: Stream, range: Range<u64>) -> PartialLine {
    let mut line = PartialLine { start: range.end, len: 0 };
    while line.start > range.start {
        let span = segments.span(line.start - 1);
        let start = span.range.start.max(range.start);
        let Some(record) = span.record else { break };
        if record.stream == stream {
            let bytes = segments.last_bytes(start..line.start);
            let newline = memrchr(b'\n', bytes);
            let len = (bytes.len() - newline.map_or(0, |newline| newline + 1)) as u64;
            line = PartialLine { start: line.start - len, len: line.len + len };
            if newline.is_some() {
                break;
            }
        } else if record.interrupts {
            line.start = start;
        } else {
            break;
        }
        if span.breaks_lines_at(line.start) {
            break;
        }
    }
    line
}
