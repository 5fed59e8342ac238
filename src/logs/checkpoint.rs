//! A terminal's screen, read from files alone. The keeper saves its emulator's state now and then,
//! and a reader draws the output that has come since on top of that.

use std::{
    fs,
    io::{self, Write},
};

use serde::{Deserialize, Serialize};

use super::{
    Content, Cursor, Log, Page, Query, Reader, Stream, Text, Writer,
    budget::{LastEntries, fit},
    entry::Format,
    scan::LineMeta,
    screen::Row,
    segments::SegmentReader,
};
use crate::{
    os::files,
    task::Timestamp,
    terminal::{Emulator, Size},
};

/// A checkpoint that is further behind is of no use. The keeper saves one far more often.
const MAX_REPLAY_BYTES: usize = 512 << 10;

/// The file's first line. The rest is output that repaints the screen.
#[derive(Serialize, Deserialize)]
struct Header {
    offset: u64,
    size: Size,
}

/// What a program shows on the alternate screen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FullScreen {
    pub rows: Vec<String>,
    pub drawn_at: Timestamp,
    /// Reads on after it.
    pub cursor: Cursor,
}

impl Writer {
    /// `emulator` must have processed exactly the output so far. If this fails, readers get lines.
    pub fn save_checkpoint(&self, emulator: &Emulator) {
        let log = self.log();
        let save = || -> io::Result<()> {
            log.create()?;
            let new = log.checkpoint_path().with_extension("new");
            let mut file = files::private().write(true).create(true).truncate(true).open(&new)?;
            let header = serde_json::to_vec(&Header { offset: self.end(), size: emulator.size() })?;
            file.write_all(&[header, vec![b'\n'], emulator.repaint()].concat())?;
            fs::rename(new, log.checkpoint_path())
        };
        if save().is_err() && log.is_private() {
            let _ = fs::remove_file(log.checkpoint_path());
        }
    }
}

impl Reader {
    /// The terminal of the live run that began at `run_start`, and the offset that it stands at.
    /// `None` if its program never [needed a repaint](Emulator::needs_repaint).
    pub fn terminal(&self, log: &Log, run_start: u64) -> Option<(Emulator, u64)> {
        let file = log.is_private().then(|| fs::read(log.checkpoint_path()).ok())??;
        let (header, repaint) = file.split_at(memchr::memchr(b'\n', &file)?);
        let Header { offset, size } = serde_json::from_slice(header).ok()?;
        let (since, end) = self.raw(offset, MAX_REPLAY_BYTES);
        if offset <= run_start || end < self.end() || self.snapshot.missing(offset..end) > 0 {
            return None;
        }
        let mut emulator = Emulator::new(Size::new(size.rows.get(), size.columns.get())?);
        emulator.process(&repaint[1..]);
        emulator.process(&since);
        Some((emulator, end))
    }

    /// The alternate screen, while the live run that began at `run_start` uses it.
    pub fn full_screen(&self, log: &Log, run_start: u64) -> Option<FullScreen> {
        let last = SegmentReader::new(&self.snapshot).stored_span(self.end().checked_sub(1)?);
        let last = last.record.filter(|record| record.content != Content::Lines)?;
        let (emulator, end) = self.terminal(log, run_start)?;
        let (rows, cursor) = (emulator.rows(), self.cursor_at(end));
        emulator.is_full_screen().then_some(FullScreen { rows, drawn_at: last.at, cursor })
    }
}

impl FullScreen {
    /// Its text pane by pane, where vertical lines divide most of its rows.
    pub fn lines_of_panes(&self) -> Vec<&str> {
        const DIVIDERS: [char; 3] = ['│', '┃', '║'];
        let mut counts: Vec<_> =
            self.rows.iter().map(|row| row.matches(DIVIDERS).count()).collect();
        counts.sort_unstable();
        let panes = 1 + counts.get(counts.len() / 2).unwrap_or(&0);
        let lines_of =
            |pane| self.rows.iter().filter_map(move |row| row.splitn(panes, DIVIDERS).nth(pane));
        (0..panes).flat_map(lines_of).collect()
    }

    /// The last rows that `query` has room for. Its window and its search do not apply.
    pub fn page(&self, query: &Query) -> Page {
        let format =
            Format { max_bytes: query.max_bytes, timestamps: query.timestamps, grep: None };
        let meta = LineMeta { at: self.drawn_at, ..LineMeta::without_position(Stream::Stdout) };
        let mut last = LastEntries::new(query.lines, format);
        self.rows.iter().for_each(|text| last.push(Row::plain(text.clone(), meta).into()));
        let rendered = fit(vec![last], format);
        Page {
            text: Text::from_sections(rendered.texts),
            origins: rendered.origins,
            cursor: self.cursor,
            truncated: rendered.truncated,
            has_dropped_lines: rendered.has_dropped_lines,
            has_earlier_matches: false,
            more: false,
            skipped_bytes: 0,
            unfinished: None,
        }
    }
}
