//! A record of a segment's `.idx` file. Its layout is a compatibility promise (docs/logs.md).

use super::Stream;
use crate::task::Timestamp;

/// Describes the bytes from `offset` up to the next record's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record {
    pub offset: u64,
    pub stream: Stream,
    pub at: Timestamp,
    pub starts_run: bool,
    /// Whether the other stream is in mid-line. This saves readers a search for its last byte.
    pub interrupts: bool,
    pub content: Content,
}

/// Who can make sense of some bytes of a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Ordinary output, for every reader.
    Lines,
    /// Output for a terminal's alternate screen. Readers of lines skip it.
    Drawing,
    /// Rows of that screen, which the keeper has written as lines. Terminals skip them.
    Transcript,
}

const STDERR: u64 = 1;
const STARTS_RUN: u64 = 2;
const INTERRUPTS: u64 = 4;
const DRAWING: u64 = 8;
const TRANSCRIPT: u64 = 16;
const FLAG_BITS: u32 = 8;

impl Record {
    pub const SIZE: usize = 16;

    pub fn encode(self) -> [u8; Self::SIZE] {
        let flags = (u64::from(self.stream == Stream::Stderr) * STDERR)
            | (u64::from(self.starts_run) * STARTS_RUN)
            | (u64::from(self.interrupts) * INTERRUPTS)
            | (u64::from(self.content == Content::Drawing) * DRAWING)
            | (u64::from(self.content == Content::Transcript) * TRANSCRIPT);
        let details = (self.at.millis() << FLAG_BITS) | flags;
        ((u128::from(details) << 64) | u128::from(self.offset)).to_le_bytes()
    }

    pub fn decode(bytes: [u8; Self::SIZE]) -> Self {
        let both = u128::from_le_bytes(bytes);
        let details = (both >> 64) as u64;
        Self {
            offset: both as u64,
            stream: if details & STDERR == 0 { Stream::Stdout } else { Stream::Stderr },
            at: Timestamp::from_millis(details >> FLAG_BITS),
            starts_run: details & STARTS_RUN != 0,
            interrupts: details & INTERRUPTS != 0,
            content: match details & (DRAWING | TRANSCRIPT) {
                DRAWING => Content::Drawing,
                TRANSCRIPT => Content::Transcript,
                _ => Content::Lines,
            },
        }
    }
}
