//! Formats the lines of a page, with repeat counts, timestamps and cuts.

use std::iter::repeat_n;

use regex::Regex;

use super::{Stream, long_lines::shorten, screen::Row, style::paint};
use crate::task::Timestamp;

/// How a page's lines are formatted.
#[derive(Clone, Copy)]
pub struct Format<'a> {
    pub max_bytes: usize,
    pub timestamps: bool,
    /// A line that is cut keeps the part that matches this.
    pub grep: Option<&'a Regex>,
}

impl Format<'_> {
    /// Lines are dropped rather than cut shorter than this.
    pub fn shortest_cut(&self) -> usize {
        (self.max_bytes / 16).max(200).min(self.max_bytes / 2)
    }
}

/// A row, which also stands for the identical rows that follow it.
pub struct Entry {
    pub row: Row,
    pub starts_group: bool,
    /// The count may be too low, because identical rows may lie before the part that was read.
    pub count_is_minimum: bool,
}

impl From<Row> for Entry {
    fn from(row: Row) -> Self {
        Self { row, starts_group: false, count_is_minimum: false }
    }
}

impl Entry {
    pub fn is_repeated_by(&self, next: &Self) -> bool {
        let (this, that) = (&self.row, &next.row);
        this.text == that.text
            && this.meta.stream == that.meta.stream
            && this.meta.cut_from.or(that.meta.cut_from).is_none()
            && !next.starts_group
    }

    pub fn size(&self, format: Format) -> Size {
        let Row { text, styles, .. } = &self.row;
        let text = if styles.is_empty() { text.len() } else { paint(text, styles).len() };
        Size {
            line: self.prefix(format).len() + text + self.suffix().len(),
            separator: self.separator().len(),
        }
    }

    /// The text between this entry and the one before. As in grep, `--` marks omitted lines.
    fn separator(&self) -> &'static str {
        if self.starts_group { "\n--\n" } else { "\n" }
    }

    /// The line in at most `room` bytes, and whether it was cut. A cut line loses its colours.
    fn render(&self, room: usize, format: Format) -> (String, bool) {
        let Row { text, styles, meta, .. } = &self.row;
        let (prefix, suffix) = (self.prefix(format), self.suffix());
        let cut = |room| shorten(text, room, meta.cut_from, format.grep);
        let Some(room) = room.checked_sub(prefix.len() + suffix.len()) else {
            return (cut(room), true);
        };
        let painted = paint(text, styles);
        let body = if painted.len() <= room { painted } else { cut(room) };
        (prefix + &body + &suffix, text.len() > room || meta.cut_from.is_some())
    }

    fn prefix(&self, format: Format) -> String {
        if format.timestamps { format!("{} ", self.row.meta.at) } else { String::new() }
    }

    fn suffix(&self) -> String {
        match self.row.meta.count {
            count if count == 1 || self.row.is_blank() => String::new(),
            count if self.count_is_minimum => format!(" [×{count} or more]"),
            count => format!(" [×{count}]"),
        }
    }
}

/// The bytes that an entry takes when shown whole.
#[derive(Clone, Copy)]
pub struct Size {
    pub line: usize,
    pub separator: usize,
}

/// The texts of a page, one for each section.
#[derive(Default)]
pub struct Rendered {
    pub texts: Vec<String>,
    pub origins: Vec<(Stream, Timestamp)>,
    pub truncated: bool,
    /// Whole lines before the first one were wanted, and did not fit.
    pub has_dropped_lines: bool,
    pub lines: usize,
    /// Where the earliest line shown begins.
    pub start: Option<u64>,
}

impl Rendered {
    /// Adds a section, with each entry cut to the number of bytes that is paired with it.
    pub fn add<'a>(&mut self, entries: impl Iterator<Item = (&'a Entry, usize)>, format: Format) {
        let mut text = String::new();
        for (position, (entry, room)) in entries.enumerate() {
            let separator = if position > 0 { entry.separator() } else { "" };
            text.push_str(separator);
            let origin = (entry.row.meta.stream, entry.row.meta.at);
            self.origins.extend(repeat_n(origin, separator.matches('\n').count().max(1)));
            let (line, was_cut) = entry.render(room, format);
            text.push_str(&line);
            self.truncated |= was_cut;
            self.lines += 1;
            self.start = Some(entry.row.meta.start.min(self.start.unwrap_or(u64::MAX)));
        }
        self.texts.push(text);
    }
}
