//! Answers a query with a page.

use std::ops::{ControlFlow, Range};

use super::{
    Cursor, LogState, Page, Query, Reader, Section, Text, Window,
    budget::{FirstEntries, LastEntries, fit},
    entry::Format,
    grep::Grep,
    prefilter::{Prefilter, Region},
    reader::prompt,
    replay::{Replay, Selection},
    rewind::{Repeats, StopReason, lines_back},
    scan::Scan,
    screen::Row,
    segments::SegmentReader,
};

/// How many raw lines a tail reads at most, when they fold or are drawn over.
const MAX_RAW_LINES: usize = 8 * 1024;
/// The factor by which a backward search grows when it has found too few lines.
const GROWTH: usize = 4;

impl Reader {
    pub fn query(&self, query: &Query) -> Page {
        match query.window {
            Window::After(cursor) => self.page_after(query, self.own_cursor(cursor)),
            Window::Last { from, until } => {
                let end = until.map_or(self.end(), |until| until.min(self.end()));
                let cursor = until.map_or_else(|| self.end_cursor(), |_| self.cursor_at(end));
                self.last_page(query, from.min(end)..end, cursor)
            }
        }
    }

    fn page_after(&self, query: &Query, from: Cursor) -> Page {
        let sections = query.layout.sections();
        let mut greps: Vec<Grep> = sections.iter().map(|_| Grep::new(query)).collect();
        let mut entries = FirstEntries::new(sections.len(), query.lines, query.format());
        let mut cursor = from;
        let mut take = |row: Row| {
            let section =
                sections.iter().position(|section| section.contains(&row.meta.stream)).unwrap_or(0);
            greps[section].feed(row, |entry| {
                let after = entry.row.meta.after;
                if !entries.push(section, entry) {
                    return ControlFlow::Break(());
                }
                // A context line of one section can be older than the other's last match.
                if after.position >= cursor.position {
                    cursor = after;
                }
                ControlFlow::Continue(())
            })
        };
        let scan = Scan::new(&self.snapshot, from, query.repeats(), query.grep.as_ref());
        let lost = scan.lost;
        let mut replay = Replay::new(scan, query.colour);
        let selection = self.selection(from, query.grep.as_ref());
        let selection = Selection { sections, context: Grep::context(query), ..selection };
        let end = replay.run(selection, &mut take).continue_value();
        let cursor = end.unwrap_or(cursor);
        let mut unfinished = end.map_or_else(Vec::new, |_| replay.unfinished());
        unfinished.retain(|row| query.grep.as_ref().is_none_or(|grep| grep.is_match(&row.text)));
        let rendered = entries.render();
        Page {
            text: Text::from_sections(rendered.texts),
            origins: rendered.origins,
            cursor,
            truncated: rendered.truncated,
            has_dropped_lines: rendered.has_dropped_lines,
            has_earlier_matches: false,
            more: end.is_none(),
            skipped_bytes: lost
                .saturating_add(self.snapshot.missing(from.position..cursor.position)),
            unfinished: prompt(&unfinished),
        }
    }

    fn last_page(&self, query: &Query, window: Range<u64>, cursor: Cursor) -> Page {
        let from = self.cursor_at(window.start);
        let prefilter = |grep| Prefilter::new(&self.snapshot, from, window.end, grep).collect();
        let candidates: Option<Vec<Region>> = query.grep.as_ref().map(prefilter);
        let sections = query.layout.sections().iter().map(|&section| match &candidates {
            Some(candidates) => self.last_matches(query, section, &window, candidates),
            None => self.last_lines(query, section, &window),
        });
        let sections: Vec<_> = sections.collect();
        let has_earlier_matches =
            query.grep.is_some() && sections.iter().any(|section| section.is_full);
        let rendered = fit(sections, query.format());
        // Output that is gone matters only if it could have been on this page.
        let has_all = query.grep.is_none() && (rendered.lines >= query.lines || rendered.truncated);
        let start = rendered.start.filter(|_| has_all).unwrap_or(window.start);
        Page {
            text: Text::from_sections(rendered.texts),
            origins: rendered.origins,
            cursor,
            truncated: rendered.truncated,
            has_dropped_lines: rendered.has_dropped_lines,
            has_earlier_matches,
            more: false,
            skipped_bytes: self.snapshot.missing(start..window.end),
            unfinished: None,
        }
    }

    /// The number of raw lines behind the wanted lines is not known beforehand, so this reads
    /// further and further back until it has enough.
    fn last_lines<'a>(
        &self,
        query: &'a Query,
        section: Section,
        window: &Range<u64>,
    ) -> LastEntries<'a> {
        let mut segments = SegmentReader::new(&self.snapshot);
        let mut count = query.lines.min(query.max_bytes).saturating_add(16);
        let max = MAX_RAW_LINES.max(count.saturating_mul(GROWTH));
        loop {
            let (start, stop) =
                lines_back(&mut segments, section, window.clone(), count, Repeats::Folded);
            let mut last =
                self.collect(query, section, window, &[Region::of_both(start..window.end)]);
            match stop {
                StopReason::Start => {}
                StopReason::Enough if !last.is_full && count < max => {
                    count = count.saturating_mul(GROWTH).min(max);
                    continue;
                }
                StopReason::TooMuchOtherOutput => last.mark_incomplete(),
                StopReason::Enough | StopReason::TooManyRepeats => {
                    last.mark_incomplete();
                    last.mark_truncated();
                }
            }
            return last;
        }
    }

    /// Like [`Self::last_lines`], but reads more and more of the regions that may hold a match.
    fn last_matches<'a>(
        &self,
        query: &'a Query,
        section: Section,
        window: &Range<u64>,
        candidates: &[Region],
    ) -> LastEntries<'a> {
        let in_section =
            |region: &&Region| section.iter().any(|stream| region.streams[stream.index()]);
        let candidates: Vec<Region> = candidates.iter().filter(in_section).cloned().collect();
        let mut count = query.lines.saturating_add(2);
        loop {
            let first = candidates.len().saturating_sub(count);
            let last = self.collect(query, section, window, &candidates[first..]);
            if last.is_full || first == 0 {
                return last;
            }
            count = count.saturating_mul(GROWTH * GROWTH);
        }
    }

    fn collect<'a>(
        &self,
        query: &'a Query,
        section: Section,
        window: &Range<u64>,
        regions: &[Region],
    ) -> LastEntries<'a> {
        let from = self.cursor_at(window.start);
        let mut scan = Scan::new(&self.snapshot, from, query.repeats(), query.grep.as_ref());
        scan.restrict(section);
        let selection = Selection {
            regions: Box::new(regions.iter().cloned()),
            sections: &[section],
            context: Grep::context(query),
            end: window.end,
            log_state: LogState::Finished,
        };
        let mut grep = Grep::new(query);
        let mut last = LastEntries::new(query.lines, query.format());
        let _ = Replay::new(scan, query.colour).run(selection, &mut |row| {
            grep.feed(row, |entry| {
                last.push(entry);
                ControlFlow::Continue(())
            })
        });
        last
    }
}

impl Query {
    fn format(&self) -> Format<'_> {
        Format { max_bytes: self.max_bytes, timestamps: self.timestamps, grep: self.grep.as_ref() }
    }

    /// Context is counted in lines as they were printed, so it rules out folding repeats.
    fn repeats(&self) -> Repeats {
        if Grep::context(self) == 0 { Repeats::Folded } else { Repeats::Separate }
    }
}
