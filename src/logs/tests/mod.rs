//! Logs are written and read back through real files.

mod cleaning;
mod files;
mod pages;
mod properties;
mod reading;

use std::ops::ControlFlow;

use tempfile::TempDir;

use super::{
    Stream::{Stderr, Stdout},
    *,
};
use crate::task::compile_pattern;

const NO_LIMIT: u64 = 1 << 30;

struct Fixture {
    log: Log,
    writer: Writer,
    _folder: TempDir,
}

impl Fixture {
    fn new(limit: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let log = Log { dir: folder.path().join("root/task"), id: 0xbeef };
        Self { writer: Writer::open(log.clone(), 0, limit), log, _folder: folder }
    }

    fn with(stdout: impl AsRef<[u8]>) -> Self {
        let mut fixture = Self::new(NO_LIMIT);
        fixture.out(stdout);
        fixture
    }

    fn out(&mut self, bytes: impl AsRef<[u8]>) {
        self.writer.append(Stdout, bytes.as_ref());
    }

    fn err(&mut self, bytes: impl AsRef<[u8]>) {
        self.writer.append(Stderr, bytes.as_ref());
    }

    fn reader(&self) -> Reader {
        Reader::open(&self.log, self.writer.end(), LogState::Growing)
    }

    fn finished(&self) -> Reader {
        Reader::open(&self.log, self.writer.end(), LogState::Finished)
    }

    fn start(&self) -> Cursor {
        Cursor::at(&self.log, 0)
    }

    fn page(&self, query: Query) -> Page {
        self.reader().query(&query)
    }

    fn text(&self, query: Query) -> String {
        merged(&self.page(query)).to_owned()
    }
}

fn last(lines: usize) -> Query {
    Query {
        window: Window::Last { from: 0, until: None },
        lines,
        max_bytes: 8192,
        grep: None,
        context: 0,
        layout: Layout::Merged,
        timestamps: false,
        colour: Colour::Drop,
    }
}

/// The cursor is turned into text and back, as it is between two calls.
fn after(cursor: Cursor) -> Query {
    Query { window: Window::After(cursor.to_string().parse().unwrap()), ..last(50) }
}

fn grep(pattern: &str, query: Query) -> Query {
    Query { grep: Some(regex(pattern)), ..query }
}

fn regex(pattern: &str) -> regex::Regex {
    compile_pattern("grep", pattern).unwrap()
}

fn merged(page: &Page) -> &str {
    let Text::Merged(text) = &page.text else { panic!("split: {page:?}") };
    text
}

fn split(stdout: &str, stderr: &str) -> Text {
    Text::Split { stdout: stdout.into(), stderr: stderr.into() }
}

fn lines_after(reader: &Reader, from: Cursor, colour: Colour) -> Vec<String> {
    let mut lines = Vec::new();
    reader.lines(from, colour, |line| {
        lines.push(line.text);
        ControlFlow::Continue(())
    });
    lines
}

fn numbered(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("line {number}\n")).collect()
}
