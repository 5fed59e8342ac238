//! Walks backward to find where a forward read should start.

use std::ops::Range;

use memchr::memrchr;

use super::{Lane, Stream, cursor::Held, tape::Tape};

/// How many records of the other stream a look back passes over.
const MOST_PASSED_SPANS: usize = 16 * 1024;
/// How many bytes of repeated lines a look back passes over.
const MOST_REPEATED_BYTES: usize = 1 << 20;

/// Whether a run of identical lines is taken as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    Apart,
    Together,
}

/// Why a look back ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// It has the lines that it wanted.
    Enough,
    /// There is nothing earlier.
    Start,
    /// The other stream has written too much since.
    Drowned,
    /// One line repeats too often.
    Flooded,
}

/// An offset in `range` after which `count` lines of `lane` end, or as many as are in reach.
pub fn lines_back(
    tape: &mut Tape,
    lane: Lane,
    range: Range<u64>,
    mut count: usize,
    repeats: Repeats,
) -> (u64, Stop) {
    let (mut position, mut earliest) = (range.end, range.end);
    let (mut passed_spans, mut repeated_bytes) = (0, 0);
    while position > range.start {
        let span = tape.span(position - 1);
        let start = span.range.start.max(range.start);
        if span.record.is_none_or(|record| !lane.contains(&record.stream)) {
            passed_spans += 1;
            if passed_spans > MOST_PASSED_SPANS {
                return (earliest, Stop::Drowned);
            }
            position = start;
            continue;
        }
        let mut bytes = tape.last_bytes(start..position);
        position -= bytes.len() as u64;
        earliest = position;
        while let Some(newline) = memrchr(b'\n', bytes) {
            let after = position + newline as u64 + 1;
            if count == 0 {
                return (after, Stop::Enough);
            }
            if repeated_bytes > MOST_REPEATED_BYTES {
                return (after, Stop::Flooded);
            }
            count -= 1;
            let repeated = match repeats {
                Repeats::Apart => 0,
                Repeats::Together => repeats_before_last_line(&bytes[..=newline]),
            };
            repeated_bytes += repeated;
            bytes = &bytes[..newline - repeated];
        }
    }
    (range.start, Stop::Start)
}

/// The bytes taken by copies of the last line directly before it.
fn repeats_before_last_line(bytes: &[u8]) -> usize {
    let Some(newline) = memrchr(b'\n', &bytes[..bytes.len() - 1]) else { return 0 };
    let line = bytes.len() - newline - 1;
    // Each copy is compared with the newline before it, so a longer line's end is not taken for one.
    let same = |copies: usize| {
        let start = newline.checked_sub(copies * line);
        start.is_some_and(|start| bytes[start..=newline] == bytes[start + line..])
    };
    greatest(same) * line
}

/// The greatest number for which `holds`, which must hold for all below it too, and for zero.
pub fn greatest(holds: impl Fn(usize) -> bool) -> usize {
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

/// The part in `range` of the line of `stream` that is unfinished at its end. If the line may
/// have begun earlier, its `start` is that of `range`.
pub fn open_line(tape: &mut Tape, stream: Stream, range: Range<u64>) -> Held {
    let mut line = Held { start: range.end, len: 0 };
    while line.start > range.start {
        let span = tape.span(line.start - 1);
        let start = span.range.start.max(range.start);
        let Some(record) = span.record else { break };
        if record.stream == stream {
            let bytes = tape.last_bytes(start..line.start);
            let newline = memrchr(b'\n', bytes);
            let len = (bytes.len() - newline.map_or(0, |newline| newline + 1)) as u64;
            line = Held { start: line.start - len, len: line.len + len };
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
