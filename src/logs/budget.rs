//! Which lines a page has room for.

use std::collections::VecDeque;

use super::{
    entry::{Entry, Form, Rendered, Size},
    rewind::greatest,
};

/// Keeps the last entries of a lane: no more than were asked for, or than could ever fit.
pub struct LastEntries<'a> {
    entries: VecDeque<Entry>,
    most: usize,
    form: Form<'a>,
    /// The least that the entries could be cut to, in bytes.
    least_bytes: usize,
    /// An earlier entry was dropped, so looking further back would add nothing.
    pub is_full: bool,
    truncated: bool,
}

impl<'a> LastEntries<'a> {
    pub fn new(most: usize, form: Form<'a>) -> Self {
        let entries = VecDeque::new();
        Self { entries, most, form, least_bytes: 0, is_full: false, truncated: false }
    }

    pub fn push(&mut self, entry: Entry) {
        if let Some(last) = self.entries.back_mut().filter(|last| last.is_repeated_by(&entry)) {
            last.row.origin.count += entry.row.origin.count;
            return;
        }
        let shortest = self.form.shortest_cut();
        let least = |entry: &Entry| entry.row.text.len().min(shortest);
        self.least_bytes += least(&entry);
        self.entries.push_back(entry);
        while (self.entries.len() > self.most || self.least_bytes > self.form.max_bytes)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.least_bytes -= least(&oldest);
            self.is_full = true;
        }
        self.truncated = self.is_full && self.entries.len() < self.most;
    }

    /// Notes that there is earlier output, which was not read.
    pub fn mark_incomplete(&mut self) {
        if let Some(first) = self.entries.front_mut().filter(|_| !self.is_full) {
            first.open_ended = true;
        }
    }

    /// Notes that lines which were asked for may lie in that output.
    pub fn mark_truncated(&mut self) {
        self.truncated |= !self.is_full;
    }
}

/// Fits lanes into one budget. The longest lines are cut first; when that is not enough, the
/// larger lane loses its oldest lines.
pub fn fit(lanes: Vec<LastEntries>, form: Form) -> Rendered {
    let sizes = |lane: &LastEntries| lane.entries.iter().map(|entry| entry.size(form)).collect();
    let mut shown: Vec<VecDeque<Size>> = lanes.iter().map(sizes).collect();
    let total = |shown: &[VecDeque<Size>], room| -> usize {
        shown.iter().map(|lane| cost(lane, room)).sum()
    };
    let shortest = form.shortest_cut();
    while total(&shown, shortest) > form.max_bytes
        && let Some(largest) = shown.iter_mut().max_by_key(|lane| cost(lane, shortest))
    {
        largest.pop_front();
    }
    let longest = shown.iter().flatten().map(|size| size.line).max().unwrap_or(0);
    let room = greatest(|room| room <= longest && total(&shown, room) <= form.max_bytes);
    let mut rendered = Rendered::default();
    for (lane, shown) in lanes.iter().zip(&shown) {
        let dropped = lane.entries.len() - shown.len();
        rendered.truncated |= lane.truncated || dropped > 0;
        rendered.add(lane.entries.iter().skip(dropped).map(|entry| (entry, room)), form);
    }
    rendered
}

/// The length of a lane's text when no line is longer than `room`.
fn cost(lane: &VecDeque<Size>, room: usize) -> usize {
    let all: usize = lane.iter().map(|size| size.joint + size.line.min(room)).sum();
    all - lane.front().map_or(0, |first| first.joint)
}

/// Keeps the first entries of a forward read, until the page is full. A line that would fit
/// on a page of its own is left for the next one rather than cut.
pub struct FirstEntries<'a> {
    /// For each lane, its entries and the room that each has.
    lanes: Vec<Vec<(Entry, usize)>>,
    lines_left: usize,
    bytes_left: usize,
    form: Form<'a>,
}

impl<'a> FirstEntries<'a> {
    pub fn new(lanes: usize, lines: usize, form: Form<'a>) -> Self {
        let lanes = (0..lanes).map(|_| Vec::new()).collect();
        Self { lanes, lines_left: lines, bytes_left: form.max_bytes, form }
    }

    /// Tells whether it had a place. The first always has, so that reading moves on.
    pub fn push(&mut self, lane: usize, entry: Entry) -> bool {
        let form = self.form;
        let room_for = |size: Size| match size.line {
            line if line <= form.max_bytes => line,
            _ => (form.max_bytes / 4).max(form.shortest_cut()),
        };
        let entries = &mut self.lanes[lane];
        if let Some((last, room)) = entries.last_mut().filter(|(e, _)| e.is_repeated_by(&entry)) {
            last.row.origin.count += entry.row.origin.count;
            let needed = room_for(last.size(form));
            if needed < *room || needed > *room + self.bytes_left {
                last.row.origin.count -= entry.row.origin.count;
                return false;
            }
            self.bytes_left -= needed - *room;
            *room = needed;
            return true;
        }
        let size = entry.size(form);
        let cost = room_for(size) + if entries.is_empty() { 0 } else { size.joint };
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
        for lane in &self.lanes {
            rendered.add(lane.iter().map(|(entry, room)| (entry, *room)), self.form);
        }
        rendered
    }
}
