//! Draws a log, or chosen regions of it, onto screens, and hands out the resulting rows.

use std::ops::ControlFlow;

use super::{
    Colour, Cursor, LogState, Section, Stream,
    prefilter::Region,
    rewind::{Repeats, lines_back, open_line},
    scan::Scan,
    screen::{Row, Screens},
};

/// Takes rows, oldest first, and breaks when it wants no more.
pub trait Sink: FnMut(Row) -> ControlFlow<()> {}
impl<F: FnMut(Row) -> ControlFlow<()>> Sink for F {}

/// The parts of a log to read.
pub struct Selection<'a> {
    pub regions: Box<dyn Iterator<Item = Region> + 'a>,
    pub sections: &'a [Section],
    /// How many lines of the same section are wanted before and after each region.
    pub context: usize,
    pub end: u64,
    /// Whether lines that are unfinished at `end` are given.
    pub log_state: LogState,
}

pub struct Replay<'a> {
    scan: Scan<'a>,
    screens: Screens,
}

impl<'a> Replay<'a> {
    pub fn new(scan: Scan<'a>, colour: Colour) -> Self {
        Self { scan, screens: Screens::new(colour) }
    }

    /// Gives `sink` at least the lines that end in the selected regions, and their context. Returns
    /// the cursor at the selection's end, unless `sink` breaks.
    pub fn run(&mut self, selection: Selection, sink: &mut impl Sink) -> ControlFlow<(), Cursor> {
        let Selection { regions, sections, context, end, log_state } = selection;
        for region in regions.chain([Region::of_both(end..end)]) {
            if self.skip_to(region.range.start, sections, context) {
                self.screens.drain().try_for_each(&mut *sink)?;
            }
            while self.step(region.range.end, sink)?.is_some() {}
            let mut context_left: Vec<_> = (sections.iter())
                .filter(|section| section.iter().any(|stream| region.streams[stream.index()]))
                .map(|section| (section, context))
                .collect();
            while context_left.iter().any(|(_, lines)| *lines > 0)
                && let Some(stream) = self.step(end, sink)?
            {
                for (_, lines) in
                    context_left.iter_mut().filter(|(section, _)| section.contains(&stream))
                {
                    *lines = lines.saturating_sub(1);
                }
            }
        }
        while log_state == LogState::Finished
            && let Some((line, meta)) = self.scan.next_unterminated()
        {
            self.screens.draw(line, meta);
        }
        self.screens.drain().try_for_each(sink)?;
        ControlFlow::Continue(self.scan.cursor())
    }

    /// The non-blank lines that are unfinished where [`Self::run`] ended, latest last.
    pub fn unfinished(mut self) -> Vec<Row> {
        while let Some((line, meta)) = self.scan.next_unterminated() {
            self.screens.draw(line, meta);
        }
        self.screens.drain().collect()
    }

    /// Draws the next line that ends by `stop`, and returns its stream.
    fn step(&mut self, stop: u64, sink: &mut impl Sink) -> ControlFlow<(), Option<Stream>> {
        let Some((line, meta)) = self.scan.next_line(stop) else {
            return ControlFlow::Continue(None);
        };
        self.screens.draw(line, meta);
        while let Some(row) = self.screens.pop_final() {
            sink(row)?;
        }
        ControlFlow::Continue(Some(meta.stream))
    }

    /// Skips the lines that end before `offset` and its context. Returns whether there were any.
    fn skip_to(&mut self, offset: u64, sections: &[Section], context: usize) -> bool {
        let position = self.scan.position();
        let mut skipped = false;
        for &section in sections.iter().filter(|_| offset > position) {
            // One line more than the context lets the grep filter see that lines were left out.
            let lines = context.saturating_add(1);
            let first = match context {
                0 => offset,
                _ => {
                    lines_back(
                        &mut self.scan.segments,
                        section,
                        position..offset,
                        lines,
                        Repeats::Separate,
                    )
                    .0
                }
            };
            for &stream in section {
                let start = open_line(&mut self.scan.segments, stream, position..first).start;
                if start > position {
                    self.scan.skip(stream, start);
                    skipped = true;
                }
            }
        }
        self.scan.jump_to_wanted();
        skipped
    }
}
