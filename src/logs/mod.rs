//! A task's output on disk: the keeper's [`Writer`], and the [`Reader`] of every other process.
//!
//! The files hold raw bytes, so writing is cheap. All cleaning happens on reading, in stages:
//!
//! ```text
//! segments   the bytes at an offset, with their stream and time
//! scan       raw lines, each with the cursor after it    (`rewind` finds where to start)
//! screen     rows, as a terminal would have left them    (`prefilter` finds what a search may skip)
//! query      a page: filtered, with repeats folded, and cut to its limits
//! ```
//!
//! What a program draws on a terminal's alternate screen has no lines. Readers of lines get the
//! keeper's transcript in its place (see [`Content`]), and `checkpoint` gives the screen itself.

mod budget;
mod checkpoint;
mod cursor;
mod entry;
mod escapes;
mod folder;
mod grep;
mod index;
mod long_lines;
mod page;
mod prefilter;
mod query;
mod reader;
mod recent;
mod replay;
mod rewind;
mod scan;
mod screen;
mod segments;
mod style;
#[cfg(test)]
mod tests;
mod writer;

pub use checkpoint::FullScreen;
pub use cursor::Cursor;
pub use escapes::strip_escapes;
pub use folder::Log;
pub use index::Content;
pub use page::{Colour, Layout, LogState, Page, Query, Text, Window};
pub use reader::{Line, Reader};
#[cfg(test)]
pub use screen::clean;
use serde::{Deserialize, Serialize};
pub use writer::Writer;

/// One of a task's two outputs. A PTY has only the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    /// Its position in an array that has an item for each stream.
    fn index(self) -> usize {
        self as usize
    }

    fn other(self) -> Self {
        Self::BOTH[1 - self.index()]
    }
}

/// The streams whose lines make up one text of a page: both when merged, one when split.
type Section = &'static [Stream];
