//! The lines that a pane holds, the part of them that it shows, and the search in them.

use std::{collections::VecDeque, iter::successors, rc::Rc};

use ansi_to_tui::IntoText;
use ratatui_core::{
    layout::Size,
    style::{Modifier, Stylize},
    text::{Line, Span},
};
use regex::{Regex, RegexBuilder};

use super::wrap::{Break, emphasise, expand_tabs, wrap};
use crate::task::Timestamp;

const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Entry {
    /// With colours as SGR sequences.
    pub text: String,
    pub at: Timestamp,
    /// The task's name, among the output of several.
    pub label: Option<Rc<Span<'static>>>,
    /// Absent for a note of ours.
    pub stream: Option<Stream>,
}

/// One of the two outputs of one of the pane's tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stream {
    pub source: usize,
    pub is_stderr: bool,
}

/// One row on the screen: an entry, and which of its wrapped rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    entry: usize,
    wrapped: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

pub struct Search {
    pub text: String,
    pattern: Regex,
    /// The entry that was last gone to.
    found: Option<usize>,
    /// How many lines were searched, if none of them matched.
    pub failed_in: Option<usize>,
}

#[derive(Default)]
pub struct Scrollback {
    entries: VecDeque<Entry>,
    /// How many of the last entries are lines that their tasks have not finished.
    unfinished: usize,
    bytes: usize,
    /// The last row that is shown. Absent while the view follows the output.
    paused_at: Option<Row>,
    pub search: Option<Search>,
    pub size: Size,
}

impl Scrollback {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_following(&self) -> bool {
        self.paused_at.is_none()
    }

    /// A paused view loses none of its lines, so at some point it can take no more.
    pub fn has_room(&self) -> bool {
        self.is_following() || (self.len() < 2 * MAX_LINES && self.bytes < 2 * MAX_BYTES)
    }

    pub fn lines_below(&self) -> usize {
        self.paused_at.map_or(0, |row| self.len().saturating_sub(row.entry + 1))
    }

    /// Replaces the unfinished lines. There must be none while other lines are added or removed.
    pub fn set_unfinished(&mut self, entries: Vec<Entry>) {
        self.entries.truncate(self.len() - self.unfinished);
        self.unfinished = entries.len();
        self.entries.extend(entries);
    }

    pub fn append(&mut self, entries: Vec<Entry>) {
        self.bytes += entries.iter().map(|entry| entry.text.len()).sum::<usize>();
        self.entries.extend(entries);
        self.trim();
    }

    /// Puts a task's earlier lines among those of other tasks, by their times.
    pub fn merge(&mut self, entries: Vec<Entry>) {
        if !self.is_following() {
            return self.append(entries);
        }
        let mut present = std::mem::take(&mut self.entries);
        for entry in entries {
            while let Some(earlier) = present.pop_front_if(|it| it.at <= entry.at) {
                self.entries.push_back(earlier);
            }
            self.bytes += entry.text.len();
            self.entries.push_back(entry);
        }
        self.entries.extend(present);
        self.trim();
    }

    /// Removes the latest lines of a stream, which its task has drawn over.
    pub fn remove_latest(&mut self, stream: Stream, count: usize) {
        for _ in 0..count {
            let Some(index) = self.entries.iter().rposition(|it| it.stream == Some(stream)) else {
                break;
            };
            self.bytes -= self.entries.remove(index).map_or(0, |entry| entry.text.len());
        }
    }

    fn trim(&mut self) {
        while self.is_following() && (self.len() > MAX_LINES || self.bytes > MAX_BYTES) {
            self.bytes -= self.entries.pop_front().map_or(0, |entry| entry.text.len());
        }
    }

    pub fn follow(&mut self) {
        self.paused_at = None;
        self.search.iter_mut().for_each(|search| search.found = None);
    }

    pub fn pause(&mut self) {
        self.paused_at = self.bottom();
    }

    /// Scrolling down to the end follows the output again.
    pub fn scroll(&mut self, direction: Direction, rows: usize) {
        let Some(bottom) = self.bottom() else { return };
        let rows = match direction {
            // It stops once the first row is at the top.
            Direction::Up => {
                self.rows_from(bottom, direction).skip(self.height()).take(rows).count()
            }
            Direction::Down => rows,
        };
        let reached = self.rows_from(bottom, direction).nth(rows);
        if reached.is_none() || reached == self.last_row() {
            self.follow();
        } else {
            self.paused_at = reached;
        }
    }

    pub fn scroll_to_start(&mut self) {
        self.pause_below(0, self.height());
    }

    /// Pauses so that the view ends `rows` from the start of `entry`, or else is full.
    fn pause_below(&mut self, entry: usize, rows: usize) {
        let end = |entry, rows| {
            let first = Row { entry, wrapped: 0 };
            self.rows_from(first, Direction::Down).take(rows).last()
        };
        if entry < self.len() {
            self.paused_at = end(entry, rows).max(end(0, self.height()));
        }
    }

    /// Goes to the latest line with `text`. Its case counts only if it has a capital.
    pub fn search_for(&mut self, text: &str) {
        let ignores_case = !text.contains(char::is_uppercase);
        let pattern =
            RegexBuilder::new(&regex::escape(text)).case_insensitive(ignores_case).build();
        let pattern = pattern.ok().filter(|_| !text.is_empty());
        self.search = pattern.map(|pattern| Search {
            text: text.into(),
            pattern,
            found: None,
            failed_in: None,
        });
        self.find_next(Direction::Up);
    }

    /// Goes round at either end.
    pub fn find_next(&mut self, direction: Direction) {
        let (Some(search), count) = (&self.search, self.len()) else { return };
        let mut order = (1..=count).map(|step| match direction {
            Direction::Up => (search.found.unwrap_or(0) + count - step) % count,
            Direction::Down => (search.found.unwrap_or(count - 1) + step) % count,
        });
        let matches = |index: &usize| {
            search.pattern.is_match(&console::strip_ansi_codes(&self.entries[*index].text))
        };
        let found = order.find(matches);
        if let Some(search) = &mut self.search {
            (search.found, search.failed_in) = (found, found.is_none().then_some(count));
        }
        if let Some(index) = found {
            let is_marked = |row: &Line| row.iter().any(|it| it.style.has_modifier(CURRENT_MATCH));
            let before_match = self.wrapped(index).iter().position(is_marked).unwrap_or(0);
            self.pause_below(index, before_match + self.height() / 2 + 1);
        }
    }

    /// The last `height` rows of the view.
    pub fn visible(&self, height: usize) -> Vec<Line<'static>> {
        let mut rows = VecDeque::new();
        if let Some(Row { entry: last, wrapped }) = self.bottom() {
            for index in (0..=last).rev() {
                if rows.len() >= height {
                    break;
                }
                let kept = if index == last { wrapped + 1 } else { usize::MAX };
                self.wrapped(index).into_iter().take(kept).rev().for_each(|it| rows.push_front(it));
            }
        }
        rows.split_off(rows.len().saturating_sub(height)).into()
    }

    fn height(&self) -> usize {
        self.size.height.max(1).into()
    }

    fn bottom(&self) -> Option<Row> {
        // The row at which it paused may have been removed since.
        self.paused_at.filter(|row| row.entry < self.len()).or_else(|| self.last_row())
    }

    fn last_row(&self) -> Option<Row> {
        let entry = self.len().checked_sub(1)?;
        Some(Row { entry, wrapped: self.wrapped(entry).len() - 1 })
    }

    /// `start`, and then each row beyond it.
    fn rows_from(&self, start: Row, direction: Direction) -> impl Iterator<Item = Row> {
        let next_entry = move |&entry: &usize| match direction {
            Direction::Up => entry.checked_sub(1),
            Direction::Down => Some(entry + 1).filter(|&next| next < self.len()),
        };
        successors(Some(start.entry), next_entry).flat_map(move |entry| {
            let last = self.wrapped(entry).len() - 1;
            // After a resize, the entry may have fewer rows than it had.
            let first = (entry == start.entry).then_some(start.wrapped.min(last));
            let rows = match direction {
                Direction::Up => Vec::from_iter((0..=first.unwrap_or(last)).rev()),
                Direction::Down => Vec::from_iter(first.unwrap_or(0)..=last),
            };
            rows.into_iter().map(move |wrapped| Row { entry, wrapped })
        })
    }

    fn wrapped(&self, index: usize) -> Vec<Line<'static>> {
        let is_found = self.search.as_ref().is_some_and(|search| search.found == Some(index));
        self.render(&self.entries[index], is_found)
    }

    /// At least one row.
    fn render(&self, entry: &Entry, is_found: bool) -> Vec<Line<'static>> {
        let label_width = entry.label.as_ref().map_or(0, |label| label.width() + 3);
        let width = self.size.width.saturating_sub(label_width as u16);
        let mut lines = entry.text.into_text().map(|text| text.lines).unwrap_or_default();
        lines.resize(lines.len().max(1), Line::default());
        let mut rows = Vec::new();
        for mut line in lines {
            expand_tabs(&mut line);
            if let Some(Search { pattern, .. }) = &self.search {
                let ranges =
                    Vec::from_iter(pattern.find_iter(&line.to_string()).map(|it| it.range()));
                line =
                    emphasise(&line, &ranges, if is_found { CURRENT_MATCH } else { OTHER_MATCH });
            }
            rows.extend(wrap(&line, width, Break::AtEdge));
        }
        if let Some(label) = &entry.label {
            for (index, row) in rows.iter_mut().enumerate() {
                let name =
                    if index == 0 { Span::clone(label) } else { " ".repeat(label.width()).into() };
                row.spans.splice(..0, [name, " │ ".dim()]);
            }
        }
        rows
    }
}

const OTHER_MATCH: Modifier = Modifier::REVERSED;
const CURRENT_MATCH: Modifier =
    Modifier::REVERSED.union(Modifier::BOLD).union(Modifier::UNDERLINED);
