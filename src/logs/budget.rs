//! Decides which lines fit into a page's limits on lines and bytes.

use std::collections::VecDeque;

use super::{
    entry::{Entry, Format, Rendered, Size},
    rewind::last_true,
};

/// Keeps the last entries of a section: no more than were asked for, or than could ever fit.
pub struct LastEntries<'a> {
    entries: VecDeque<Entry>,
    max: usize,
    format: Format<'a>,
    /// The bytes that the entries take when each is cut as short as is allowed.
    min_bytes: usize,
    /// An earlier entry was dropped, so looking further back would add nothing.
    pub is_full: bool,
    truncated: bool,
}

impl<'a> LastEntries<'a> {
    pub fn new(max: usize, format: Format<'a>) -> Self {
        let entries = VecDeque::new();
        Self { entries, max, format, min_bytes: 0, is_full: false, truncated: false }
    }

    pub fn push(&mut self, entry: Entry) {
        if let Some(last) = self.entries.back_mut().filter(|last| last.is_repeated_by(&entry)) {
            last.row.meta.count += entry.row.meta.count;
            return;
        }
        let shortest = self.format.shortest_cut();
        let least = |entry: &Entry| entry.row.text.len().min(shortest);
        self.min_bytes += least(&entry);
        self.entries.push_back(entry);
        while (self.entries.len() > self.max || self.min_bytes > self.format.max_bytes)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.min_bytes -= least(&oldest);
            self.is_full = true;
        }
        self.truncated = self.is_full && self.entries.len() < self.max;
    }

    /// Notes that earlier output was not read, so the first entry's count may be too low.
    pub fn mark_incomplete(&mut self) {
        if let Some(first) = self.entries.front_mut().filter(|_| !self.is_full) {
            first.count_is_minimum = true;
        }
    }

    /// Notes that the unread output may hold lines that were asked for.
    pub fn mark_truncated(&mut self) {
        self.truncated |= !self.is_full;
    }
}

/// Fits all sections into one byte limit. The longest lines are cut first; when that is not enough,
/// the larger section loses its oldest lines.
pub fn fit(sections: Vec<LastEntries>, format: Format) -> Rendered {
    let sizes =
        |section: &LastEntries| section.entries.iter().map(|entry| entry.size(format)).collect();
    let mut shown: Vec<VecDeque<Size>> = sections.iter().map(sizes).collect();
    let total = |shown: &[VecDeque<Size>], room| -> usize {
        shown.iter().map(|section| cost(section, room)).sum()
    };
    let shortest = format.shortest_cut();
    while total(&shown, shortest) > format.max_bytes
        && let Some(largest) = shown.iter_mut().max_by_key(|section| cost(section, shortest))
    {
        largest.pop_front();
    }
    let longest = shown.iter().flatten().map(|size| size.line).max().unwrap_or(0);
    let room = last_true(|room| room <= longest && total(&shown, room) <= format.max_bytes);
    let mut rendered = Rendered::default();
    for (section, shown) in sections.iter().zip(&shown) {
        let dropped = section.entries.len() - shown.len();
        rendered.has_dropped_lines |= section.truncated || dropped > 0;
        rendered.truncated |= rendered.has_dropped_lines;
        rendered.add(section.entries.iter().skip(dropped).map(|entry| (entry, room)), format);
    }
    rendered
}

/// The length of a section's text when no line is longer than `room`.
fn cost(section: &VecDeque<Size>, room: usize) -> usize {
    let all: usize = section.iter().map(|size| size.separator + size.line.min(room)).sum();
    all - section.front().map_or(0, |first| first.separator)
}

/// Keeps the first entries of a forward read, until the page is full. A line that would fit
/// on a page of its own is left for the next one rather than cut.
pub struct FirstEntries<'a> {
    /// For each section, its entries and the bytes that each may take.
    sections: Vec<Vec<(Entry, usize)>>,
    lines_left: usize,
    bytes_left: usize,
    format: Format<'a>,
}

impl<'a> FirstEntries<'a> {
    pub fn new(sections: usize, lines: usize, format: Format<'a>) -> Self {
        let sections = (0..sections).map(|_| Vec::new()).collect();
        Self { sections, lines_left: lines, bytes_left: format.max_bytes, format }
    }

    /// Returns whether `entry` fitted. The first always fits, so that reading makes progress.
    pub fn push(&mut self, section: usize, entry: Entry) -> bool {
        let format = self.format;
        let room_for = |size: Size| match size.line {
            line if line <= format.max_bytes => line,
            _ => (format.max_bytes / 4).max(format.shortest_cut()),
        };
        let entries = &mut self.sections[section];
        if let Some((last, room)) = entries.last_mut().filter(|(e, _)| e.is_repeated_by(&entry)) {
            last.row.meta.count += entry.row.meta.count;
            let needed = room_for(last.size(format));
            if needed < *room || needed > *room + self.bytes_left {
                last.row.meta.count -= entry.row.meta.count;
                return false;
            }
            self.bytes_left -= needed - *room;
            *room = needed;
            return true;
        }
        let size = entry.size(format);
        let cost = room_for(size) + if entries.is_empty() { 0 } else { size.separator };
        if self.lines_left == 0 || cost > self.bytes_left {
            return false;
        }
        self.lines_left -= 1;
        self.bytes_left -= cost;
        entries.push((entry, room_for(size)));
        true
    }

    pub fn render(&self) -> Rendered {
        let mut rendered = Rendered::default();
        for section in &self.sections {
            rendered.add(section.iter().map(|(entry, room)| (entry, *room)), self.format);
        }
        rendered
    }
}
