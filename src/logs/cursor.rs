//! A place in a log from which reading can go on.

use std::{fmt, str::FromStr};

use super::Log;
use crate::error::{Error, excerpt};

/// Every line that ends before this place has been given, and no other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    pub(super) log_id: u32,
    /// How far the log has been read.
    pub(super) position: u64,
    /// For each stream, the line that was unfinished there.
    pub(super) held: [Option<Held>; 2],
}

/// The beginning of a line, held back until its end comes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Held {
    pub start: u64,
    /// Not counting what the other stream wrote in between.
    pub len: u64,
}

impl Cursor {
    /// Reads from exactly `offset`, even in mid-line.
    pub fn at(log: &Log, offset: u64) -> Self {
        Self::bare(log.id, offset)
    }

    pub(super) fn bare(log_id: u32, position: u64) -> Self {
        Self { log_id, position, held: [None; 2] }
    }

    pub fn belongs_to(&self, log: &Log) -> bool {
        self.log_id == log.id
    }

    /// Where the output after the last line given begins. That takes in an unfinished line,
    /// unless the other stream has written since it began.
    pub fn offset(&self) -> u64 {
        let last = self.held.iter().flatten().find(|held| held.start + held.len == self.position);
        last.map_or(self.position, |held| held.start)
    }

    /// Lets go of what it holds back from before `offset`.
    pub fn past(self, offset: u64) -> Self {
        let rest = |held: Held| match offset.checked_sub(held.start) {
            None | Some(0) => Some(held),
            // Where the other stream wrote in between, the length of the rest is not known.
            Some(_) if held.start + held.len != self.position => None,
            Some(gone) => (gone < held.len).then(|| Held { start: offset, len: held.len - gone }),
        };
        Self { held: self.held.map(|held| held.and_then(rest)), ..self }
    }

    fn decode(text: &str) -> Option<Self> {
        let numbers = text.split('-').take(7).map(|part| u64::from_str_radix(part, 16).ok());
        let numbers: Vec<u64> = numbers.collect::<Option<_>>()?;
        let (&[log_id, position], pairs) = numbers.split_first_chunk()?;
        let mut cursor = Self::bare(log_id.try_into().ok()?, position);
        let (pairs @ ([] | [_, _]), []) = pairs.as_chunks() else { return None };
        for (held, &[back, len]) in cursor.held.iter_mut().zip(pairs) {
            let start = position.checked_sub(back).filter(|_| len <= back)?;
            *held = (len > 0).then_some(Held { start, len });
        }
        Some(cursor)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.log_id, self.position)?;
        if self.held != [None; 2] {
            for held in self.held {
                let (back, len) = held.map_or((0, 0), |h| (self.position - h.start, h.len));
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
