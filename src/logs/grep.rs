//! Picks the rows that match a pattern, and those around them.

use std::{collections::VecDeque, ops::ControlFlow};

use super::{Query, entry::Entry, screen::Row};

/// The filter of one section. Without a pattern it lets everything through.
pub struct Grep<'a> {
    query: &'a Query,
    before: VecDeque<Row>,
    after_left: usize,
    /// Whether rows were left out since the last one that was passed on.
    omitted: bool,
}

impl<'a> Grep<'a> {
    pub fn new(query: &'a Query) -> Self {
        Self { query, before: VecDeque::new(), after_left: 0, omitted: false }
    }

    /// The number of lines to show before and after each match.
    pub fn context(query: &Query) -> usize {
        // The context after a match must not push the match itself off the page.
        let max = query.lines.saturating_sub(1);
        if query.grep.is_some() { query.context.min(max) } else { 0 }
    }

    pub fn feed(
        &mut self,
        row: Row,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let context = Self::context(self.query);
        if self.query.grep.as_ref().is_none_or(|pattern| pattern.is_match(&row.text)) {
            self.after_left = context;
        } else if self.after_left > 0 {
            self.after_left -= 1;
        } else {
            self.before.push_back(row);
            if self.before.len() > context {
                self.before.pop_front();
                self.omitted = context > 0;
            }
            return ControlFlow::Continue(());
        }
        self.before.drain(..).chain([row]).try_for_each(|row| {
            let mut entry = Entry::from(row);
            entry.starts_group = std::mem::take(&mut self.omitted);
            each(entry)
        })
    }
}
