//! A query of a log, and the page that answers it.

use regex::Regex;

use super::{Cursor, Section, Stream};
use crate::task::Timestamp;

#[derive(Debug, Clone)]
pub struct Query {
    pub window: Window,
    /// The most lines to return, where repeats count as one. The last lines of a split layout have
    /// this limit for each stream.
    pub lines: usize,
    /// The most bytes to return, for all of the text together.
    pub max_bytes: usize,
    /// A filter for the cleaned lines. Its flags belong in the pattern, as in `(?i)`.
    pub grep: Option<Regex>,
    /// Lines to show before and after each match.
    pub context: usize,
    pub layout: Layout,
    pub timestamps: bool,
    pub colour: Colour,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Window {
    /// The last lines between two offsets, including an unfinished one. `from` may be in mid-line;
    /// `until` is the end of a run, so no line continues past it.
    Last { from: u64, until: Option<u64> },
    /// The complete lines after a cursor, oldest first, across runs.
    After(Cursor),
}

/// Whether more output may come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogState {
    Growing,
    /// No more output comes, so a last line without a newline counts as complete.
    Finished,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Split,
    Merged,
}

impl Layout {
    pub(super) fn sections(self) -> &'static [Section] {
        match self {
            Self::Split => &[&[Stream::Stdout], &[Stream::Stderr]],
            Self::Merged => &[&Stream::BOTH],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Colour {
    Drop,
    /// Colours are kept as SGR sequences and reset at each line's end. All other escapes go.
    Keep,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    pub text: Text,
    /// The stream and time of each line of `text`, in order.
    pub origins: Vec<(Stream, Timestamp)>,
    /// Where the next read continues.
    pub cursor: Cursor,
    /// A line was cut, or lines that were asked for are left out.
    pub truncated: bool,
    /// Some of the last lines that were asked for are left out whole. Unlike a cut within a line,
    /// that leaves no marker in the text.
    pub has_dropped_lines: bool,
    /// A search found more than the last lines that were asked for.
    pub has_earlier_matches: bool,
    /// A forward read stopped before the end.
    pub more: bool,
    /// The bytes in the range that was read which are no longer on disk, or were never stored.
    pub skipped_bytes: u64,
    /// The unfinished line that a forward read held back.
    pub unfinished: Option<String>,
}

/// Lines joined by newlines, with none at the end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Text {
    Split { stdout: String, stderr: String },
    Merged(String),
}

impl Text {
    /// Takes one text for each section of a layout.
    pub(super) fn from_sections(texts: Vec<String>) -> Self {
        match <[String; 2]>::try_from(texts) {
            Ok([stdout, stderr]) => Self::Split { stdout, stderr },
            Err(texts) => Self::Merged(texts.concat()),
        }
    }
}
