//! The lines of a page: folded, labelled and written out.

use regex::Regex;

use super::{long::shorten, screen::Row, style::paint};

/// How a page is written.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    pub max_bytes: usize,
    pub timestamps: bool,
    /// A line that is cut keeps its match.
    pub grep: Option<&'a Regex>,
}

impl Form<'_> {
    /// Lines are dropped rather than cut shorter than this.
    pub fn shortest_cut(&self) -> usize {
        (self.max_bytes / 16).max(200).min(self.max_bytes / 2)
    }
}

/// A row, with the identical ones that follow it.
pub struct Entry {
    pub row: Row,
    pub starts_group: bool,
    /// Identical rows may lie before the part of the log that was read.
    pub open_ended: bool,
}

impl From<Row> for Entry {
    fn from(row: Row) -> Self {
        Self { row, starts_group: false, open_ended: false }
    }
}

impl Entry {
    pub fn is_repeated_by(&self, next: &Self) -> bool {
        let (this, that) = (&self.row, &next.row);
        this.text == that.text
            && this.origin.stream == that.origin.stream
            && this.origin.cut_from.or(that.origin.cut_from).is_none()
            && !next.starts_group
    }

    pub fn size(&self, form: Form) -> Size {
        let Row { text, styles, .. } = &self.row;
        let text = if styles.is_empty() { text.len() } else { paint(text, styles).len() };
        Size {
            line: self.prefix(form).len() + text + self.suffix().len(),
            joint: self.joint().len(),
        }
    }

    /// What stands between it and the entry before. As in grep, `--` marks lines left out.
    fn joint(&self) -> &'static str {
        if self.starts_group { "\n--\n" } else { "\n" }
    }

    /// At most `room` bytes, and whether any of the line is missing. A cut line loses its colours.
    fn render(&self, room: usize, form: Form) -> (String, bool) {
        let Row { text, styles, origin, .. } = &self.row;
        let (prefix, suffix) = (self.prefix(form), self.suffix());
        let cut = |room| shorten(text, room, origin.cut_from, form.grep);
        let Some(room) = room.checked_sub(prefix.len() + suffix.len()) else {
            return (cut(room), true);
        };
        let painted = paint(text, styles);
        let body = if painted.len() <= room { painted } else { cut(room) };
        (prefix + &body + &suffix, text.len() > room || origin.cut_from.is_some())
    }

    fn prefix(&self, form: Form) -> String {
        if form.timestamps { format!("{} ", self.row.origin.at) } else { String::new() }
    }

    fn suffix(&self) -> String {
        match self.row.origin.count {
            count if count == 1 || self.row.is_blank() => String::new(),
            count if self.open_ended => format!(" [×{count} or more]"),
            count => format!(" [×{count}]"),
        }
    }
}

/// The bytes that an entry takes when shown whole.
#[derive(Clone, Copy)]
pub struct Size {
    pub line: usize,
    pub joint: usize,
}

/// The texts of a page, one for each lane.
#[derive(Default)]
pub struct Rendered {
    pub texts: Vec<String>,
    pub truncated: bool,
    pub lines: usize,
    /// Where the earliest line shown begins.
    pub start: Option<u64>,
}

impl Rendered {
    /// Adds a lane, with each entry cut to the room that comes with it.
    pub fn add<'a>(&mut self, entries: impl Iterator<Item = (&'a Entry, usize)>, form: Form) {
        let mut text = String::new();
        for (place, (entry, room)) in entries.enumerate() {
            if place > 0 {
                text.push_str(entry.joint());
            }
            let (line, was_cut) = entry.render(room, form);
            text.push_str(&line);
            self.truncated |= was_cut;
            self.lines += 1;
            self.start = Some(entry.row.origin.start.min(self.start.unwrap_or(u64::MAX)));
        }
        self.texts.push(text);
    }
}
