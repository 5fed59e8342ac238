//! A task's output on disk: the keeper's [`Writer`], and the [`Reader`] of every other process.
//!
//! The files hold raw bytes, so capture is cheap and all cleaning happens on the way out:
//!
//! ```text
//! tape      bytes at an offset, with their stream and time
//! scan      raw lines, each with the cursor after it        (rewind: where to start)
//! screen    rows, as a terminal would have left them        (sieve: what a search may skip)
//! query     a page: filtered, folded and cut to its budget
//! ```

mod budget;
mod cursor;
mod entry;
mod escapes;
mod folder;
mod grep;
mod index;
mod long;
mod page;
mod query;
mod reader;
mod recent;
mod replay;
mod rewind;
mod scan;
mod screen;
mod sieve;
mod style;
mod tape;
#[cfg(test)]
mod tests;
mod writer;

use serde::{Deserialize, Serialize};

pub use cursor::Cursor;
pub use escapes::strip_escapes;
pub use folder::{Log, is_private};
pub use page::{Colour, Layout, Page, Query, Text, Window};
pub use reader::{Reader, Tail};
#[cfg(test)]
pub use screen::clean;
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

    /// Its place in an array that has an item for each stream.
    fn slot(self) -> usize {
        self as usize
    }

    fn other(self) -> Self {
        Self::BOTH[1 - self.slot()]
    }
}

/// The streams that make up one text of a page.
type Lane = &'static [Stream];
