//! Picks the rows that match a pattern, and those around them.

use std::{collections::VecDeque, ops::ControlFlow};

use super::{Query, entry::Entry, screen::Row};

/// The filter of one lane. Without a pattern it lets everything through.
pub struct Grep<'a> {
    query: &'a Query,
    before: VecDeque<Row>,
    owed_after: usize,
    /// Rows were left out since the last one given.
    omitted: bool,
}

impl<'a> Grep<'a> {
    pub fn new(query: &'a Query) -> Self {
        Self { query, before: VecDeque::new(), owed_after: 0, omitted: false }
    }

    /// How many lines around each match `query` gets.
    pub fn context(query: &Query) -> usize {
        // A match must have a place among the lines of a page, whatever comes after it.
        let most = query.lines.saturating_sub(1);
        if query.grep.is_some() { query.context.min(most) } else { 0 }
    }

    pub fn feed(
        &mut self,
        row: Row,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let context = Self::context(self.query);
        if self.query.grep.as_ref().is_none_or(|pattern| pattern.is_match(&row.text)) {
            self.owed_after = context;
        } else if self.owed_after > 0 {
            self.owed_after -= 1;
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
