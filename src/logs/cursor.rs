//! A position in a log from which reading can continue.

use std::{fmt, str::FromStr};

use super::Log;
use crate::error::{Error, excerpt};

/// A reader has been given exactly the lines that end before this position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    pub(super) log_id: u32,
    /// How far the log has been read.
    pub(super) position: u64,
    /// For each stream, the line that was unfinished there.
    pub(super) partial: [Option<PartialLine>; 2],
}

/// The beginning of a line, which is held back until the line ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PartialLine {
    pub start: u64,
    /// This does not count what the other stream wrote in between.
    pub len: u64,
}

impl Cursor {
    /// A cursor that reads from exactly `offset`, even in mid-line.
    pub fn at(log: &Log, offset: u64) -> Self {
        Self::at_position(log.id, offset)
    }

    pub fn at_position(log_id: u32, position: u64) -> Self {
        Self { log_id, position, partial: [None; 2] }
    }

    pub fn log_id(&self) -> u32 {
        self.log_id
    }

    pub fn belongs_to(&self, log: &Log) -> bool {
        self.log_id == log.id
    }

    /// How far the log has been read, with any unfinished lines.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The offset of the first output that has not been given. That is the start of an unfinished
    /// line, unless the other stream has written since that line began.
    pub fn offset(&self) -> u64 {
        let last = self
            .partial
            .iter()
            .flatten()
            .find(|partial| partial.start + partial.len == self.position);
        last.map_or(self.position, |partial| partial.start)
    }

    /// This cursor, without the parts of unfinished lines that lie before `offset`.
    pub fn without_partial_lines_before(self, offset: u64) -> Self {
        let rest = |partial: PartialLine| match offset.checked_sub(partial.start) {
            None | Some(0) => Some(partial),
            // Where the other stream wrote in between, the length of the rest is not known.
            Some(_) if partial.start + partial.len != self.position => None,
            Some(gone) => {
                (gone < partial.len).then(|| PartialLine { start: offset, len: partial.len - gone })
            }
        };
        Self { partial: self.partial.map(|partial| partial.and_then(rest)), ..self }
    }

    fn decode(text: &str) -> Option<Self> {
        let numbers = text.split('-').take(7).map(|part| u64::from_str_radix(part, 16).ok());
        let numbers: Vec<u64> = numbers.collect::<Option<_>>()?;
        let (&[log_id, position], pairs) = numbers.split_first_chunk()?;
        let mut cursor = Self::at_position(log_id.try_into().ok()?, position);
        let (pairs @ ([] | [_, _]), []) = pairs.as_chunks() else { return None };
        for (partial, &[back, len]) in cursor.partial.iter_mut().zip(pairs) {
            let start = position.checked_sub(back).filter(|_| len <= back)?;
            *partial = (len > 0).then_some(PartialLine { start, len });
        }
        Some(cursor)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.log_id, self.position)?;
        if self.partial != [None; 2] {
            for partial in self.partial {
                let (back, len) = partial.map_or((0, 0), |h| (self.position - h.start, h.len));
                write!(f, "-{back:x}-{len:x}")?;
            }
        }
        Ok(())
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::decode(text.trim()).ok_or_else(|| {
            Error::invalid(format!(
                "{:?} is not a cursor; pass the `cursor` of an earlier answer unchanged, or leave it out",
                excerpt(text, 40)
            ))
        })
    }
}
