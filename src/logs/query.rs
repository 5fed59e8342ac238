//! Answers a query with a page.

use std::ops::{ControlFlow, Range};

use super::{
    Cursor, Lane, Page, Query, Reader, Tail, Text, Window,
    budget::{FirstEntries, LastEntries, fit},
    entry::Form,
    grep::Grep,
    reader::prompt,
    replay::{Replay, Route},
    rewind::{Repeats, Stop, lines_back},
    scan::Scan,
    screen::Row,
    sieve::{Sieve, Stretch},
    tape::Tape,
};

/// How many raw lines a tail reads at most, when they fold or are drawn over.
const MOST_RAW_LINES: usize = 8 * 1024;
/// By how much a look back grows when it has found too few lines.
const GROWTH: usize = 4;

impl Reader {
    pub fn query(&self, query: &Query) -> Page {
        match query.window {
            Window::After(cursor) => self.page_after(query, self.adopt(cursor)),
            Window::Last { from, until } => {
                let end = until.map_or(self.end(), |until| until.min(self.end()));
                let cursor = until.map_or_else(|| self.end_cursor(), |_| self.cursor_at(end));
                self.last_page(query, from.min(end)..end, cursor)
            }
        }
    }

    fn page_after(&self, query: &Query, from: Cursor) -> Page {
        let lanes = query.layout.lanes();
        let mut greps: Vec<Grep> = lanes.iter().map(|_| Grep::new(query)).collect();
        let mut entries = FirstEntries::new(lanes.len(), query.lines, query.form());
        let mut cursor = from;
        let mut take = |row: Row| {
            let lane = lanes.iter().position(|lane| lane.contains(&row.origin.stream)).unwrap_or(0);
            greps[lane].feed(row, |entry| {
                let after = entry.row.origin.after;
                if !entries.push(lane, entry) {
                    return ControlFlow::Break(());
                }
                // One lane's context can be older than the other's last match.
                if after.position >= cursor.position {
                    cursor = after;
                }
                ControlFlow::Continue(())
            })
        };
        let scan = Scan::new(&self.snapshot, from, query.repeats(), query.grep.as_ref());
        let lost = scan.lost;
        let mut replay = Replay::new(scan, query.colour);
        let route = self.route(from, query.grep.as_ref());
        let route = Route { lanes, context: Grep::context(query), ..route };
        let end = replay.run(route, &mut take).continue_value();
        let cursor = end.unwrap_or(cursor);
        let mut unfinished = end.map_or_else(Vec::new, |_| replay.unfinished());
        unfinished.retain(|row| query.grep.as_ref().is_none_or(|grep| grep.is_match(&row.text)));
        let rendered = entries.render();
        Page {
            text: Text::from_lanes(rendered.texts),
            cursor,
            truncated: rendered.truncated,
            has_earlier_matches: false,
            more: end.is_none(),
            skipped_bytes: lost
                .saturating_add(self.snapshot.missing(from.position..cursor.position)),
            unfinished: prompt(&unfinished),
        }
    }

    fn last_page(&self, query: &Query, window: Range<u64>, cursor: Cursor) -> Page {
        let from = self.cursor_at(window.start);
        let sift = |grep| Sieve::new(&self.snapshot, from, window.end, grep).collect();
        let candidates: Option<Vec<Stretch>> = query.grep.as_ref().map(sift);
        let lanes = query.layout.lanes().iter().map(|&lane| match &candidates {
            Some(candidates) => self.last_matches(query, lane, &window, candidates),
            None => self.last_lines(query, lane, &window),
        });
        let lanes: Vec<_> = lanes.collect();
        let has_earlier_matches = query.grep.is_some() && lanes.iter().any(|lane| lane.is_full);
        let rendered = fit(lanes, query.form());
        // Output that is gone matters only if it could have been on this page.
        let has_all = query.grep.is_none() && (rendered.lines >= query.lines || rendered.truncated);
        let start = rendered.start.filter(|_| has_all).unwrap_or(window.start);
        Page {
            text: Text::from_lanes(rendered.texts),
            cursor,
            truncated: rendered.truncated,
            has_earlier_matches,
            more: false,
            skipped_bytes: self.snapshot.missing(start..window.end),
            unfinished: None,
        }
    }

    /// How many raw lines make up the lines wanted is not known beforehand, so this looks
    /// further and further back.
    fn last_lines<'a>(&self, query: &'a Query, lane: Lane, window: &Range<u64>) -> LastEntries<'a> {
        let mut tape = Tape::new(&self.snapshot);
        let mut count = query.lines.min(query.max_bytes).saturating_add(16);
        let most = MOST_RAW_LINES.max(count.saturating_mul(GROWTH));
        loop {
            let (start, stop) =
                lines_back(&mut tape, lane, window.clone(), count, Repeats::Together);
            let mut last =
                self.collect(query, lane, window, &[Stretch::of_both(start..window.end)]);
            match stop {
                Stop::Start => {}
                Stop::Enough if !last.is_full && count < most => {
                    count = count.saturating_mul(GROWTH).min(most);
                    continue;
                }
                Stop::Drowned => last.mark_incomplete(),
                Stop::Enough | Stop::Flooded => {
                    last.mark_incomplete();
                    last.mark_truncated();
                }
            }
            return last;
        }
    }

    /// Likewise, over more and more of the stretches that may hold a match.
    fn last_matches<'a>(
        &self,
        query: &'a Query,
        lane: Lane,
        window: &Range<u64>,
        candidates: &[Stretch],
    ) -> LastEntries<'a> {
        let in_lane = |stretch: &&Stretch| lane.iter().any(|stream| stretch.streams[stream.slot()]);
        let candidates: Vec<Stretch> = candidates.iter().filter(in_lane).cloned().collect();
        let mut count = query.lines.saturating_add(2);
        loop {
            let first = candidates.len().saturating_sub(count);
            let last = self.collect(query, lane, window, &candidates[first..]);
            if last.is_full || first == 0 {
                return last;
            }
            count = count.saturating_mul(GROWTH * GROWTH);
        }
    }

    fn collect<'a>(
        &self,
        query: &'a Query,
        lane: Lane,
        window: &Range<u64>,
        stretches: &[Stretch],
    ) -> LastEntries<'a> {
        let from = self.cursor_at(window.start);
        let mut scan = Scan::new(&self.snapshot, from, query.repeats(), query.grep.as_ref());
        scan.restrict(lane);
        let route = Route {
            stretches: Box::new(stretches.iter().cloned()),
            lanes: &[lane],
            context: Grep::context(query),
            end: window.end,
            tail: Tail::Finished,
        };
        let mut grep = Grep::new(query);
        let mut last = LastEntries::new(query.lines, query.form());
        let _ = Replay::new(scan, query.colour).run(route, &mut |row| {
            grep.feed(row, |entry| {
                last.push(entry);
                ControlFlow::Continue(())
            })
        });
        last
    }
}

impl Query {
    fn form(&self) -> Form<'_> {
        Form { max_bytes: self.max_bytes, timestamps: self.timestamps, grep: self.grep.as_ref() }
    }

    /// Context is counted in lines as they were printed.
    fn repeats(&self) -> Repeats {
        if Grep::context(self) == 0 { Repeats::Together } else { Repeats::Apart }
    }
}
