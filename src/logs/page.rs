//! What a reader can ask for, and what it gets.

use regex::Regex;

use super::{Cursor, Lane, Stream};

#[derive(Debug, Clone)]
pub struct Query {
    pub window: Window,
    /// Counted after folding; for each stream if the last lines are split.
    pub lines: usize,
    /// For all of the text together.
    pub max_bytes: usize,
    /// Tried on each cleaned line. Its flags belong in the pattern, as in `(?i)`.
    pub grep: Option<Regex>,
    /// Lines to show before and after each match.
    pub context: usize,
    pub layout: Layout,
    pub timestamps: bool,
    pub colour: Colour,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Window {
    /// The last lines between two offsets, with an unfinished one. `from` may be in mid-line;
    /// `until` is the end of a run, so no line goes on past it.
    Last { from: u64, until: Option<u64> },
    /// The complete lines after a cursor, oldest first, across runs.
    After(Cursor),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Split,
    Merged,
}

impl Layout {
    pub(super) fn lanes(self) -> &'static [Lane] {
        match self {
            Self::Split => &[&[Stream::Stdout], &[Stream::Stderr]],
            Self::Merged => &[&Stream::BOTH],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Colour {
    Drop,
    /// As SGR sequences, reset at the end of each line. No other escape ever survives.
    Keep,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    pub text: Text,
    /// Where to read on.
    pub cursor: Cursor,
    /// A line was cut, or lines that were asked for are left out.
    pub truncated: bool,
    /// A search found more than the last lines that were asked for.
    pub has_earlier_matches: bool,
    /// A forward read stopped before the end.
    pub more: bool,
    /// Output in the part that was read which is no longer on disk, or never got there.
    pub skipped_bytes: u64,
    /// The unfinished line that a forward read held back.
    pub unfinished: Option<String>,
}

impl Page {
    pub fn hint(&self) -> Option<String> {
        let hint = "Only the last matches are shown; raise tail, or narrow grep.";
        self.has_earlier_matches.then(|| hint.into())
    }
}

/// Lines joined by newlines, with none at the end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Text {
    Split { stdout: String, stderr: String },
    Merged(String),
}

impl Text {
    /// From one text for each lane of a layout.
    pub(super) fn from_lanes(texts: Vec<String>) -> Self {
        match <[String; 2]>::try_from(texts) {
            Ok([stdout, stderr]) => Self::Split { stdout, stderr },
            Err(texts) => Self::Merged(texts.concat()),
        }
    }
}
