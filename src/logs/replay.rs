//! Plays a log, or chosen stretches of it, onto screens and hands out the rows.

use std::ops::ControlFlow;

use super::{
    Colour, Cursor, Lane, Stream, Tail,
    rewind::{Repeats, lines_back, open_line},
    scan::Scan,
    screen::{Row, Screens},
    sieve::Stretch,
};

/// Takes rows, oldest first, until it has had enough.
pub trait Sink: FnMut(Row) -> ControlFlow<()> {}
impl<F: FnMut(Row) -> ControlFlow<()>> Sink for F {}

/// What to read.
pub struct Route<'a> {
    pub stretches: Box<dyn Iterator<Item = Stretch> + 'a>,
    pub lanes: &'a [Lane],
    /// How many lines of the same lane are wanted before and after each stretch.
    pub context: usize,
    pub end: u64,
    /// Whether lines that are unfinished at `end` are given.
    pub tail: Tail,
}

pub struct Replay<'a> {
    scan: Scan<'a>,
    screens: Screens,
}

impl<'a> Replay<'a> {
    pub fn new(scan: Scan<'a>, colour: Colour) -> Self {
        Self { scan, screens: Screens::new(colour) }
    }

    /// Gives at least the lines that end in the route's stretches, and their context.
    /// Unless `sink` stops it, this gives the cursor at the route's end.
    pub fn run(&mut self, route: Route, sink: &mut impl Sink) -> ControlFlow<(), Cursor> {
        let Route { stretches, lanes, context, end, tail } = route;
        for stretch in stretches.chain([Stretch::of_both(end..end)]) {
            if self.skip_to(stretch.range.start, lanes, context) {
                self.screens.drain().try_for_each(&mut *sink)?;
            }
            while self.step(stretch.range.end, sink)?.is_some() {}
            let mut owed: Vec<_> = (lanes.iter())
                .filter(|lane| lane.iter().any(|stream| stretch.streams[stream.slot()]))
                .map(|lane| (lane, context))
                .collect();
            while owed.iter().any(|(_, lines)| *lines > 0)
                && let Some(stream) = self.step(end, sink)?
            {
                for (_, lines) in owed.iter_mut().filter(|(lane, _)| lane.contains(&stream)) {
                    *lines = lines.saturating_sub(1);
                }
            }
        }
        while tail == Tail::Finished
            && let Some((line, origin)) = self.scan.next_unterminated()
        {
            self.screens.draw(line, origin);
        }
        self.screens.drain().try_for_each(sink)?;
        ControlFlow::Continue(self.scan.cursor())
    }

    /// The lines that are unfinished where the run ended, latest last, less the blank ones.
    pub fn unfinished(mut self) -> Vec<Row> {
        while let Some((line, origin)) = self.scan.next_unterminated() {
            self.screens.draw(line, origin);
        }
        self.screens.drain().collect()
    }

    /// Draws the next line that ends by `stop`, and tells whose it was.
    fn step(&mut self, stop: u64, sink: &mut impl Sink) -> ControlFlow<(), Option<Stream>> {
        let Some((line, origin)) = self.scan.next_line(stop) else {
            return ControlFlow::Continue(None);
        };
        self.screens.draw(line, origin);
        while let Some(row) = self.screens.pop_settled() {
            sink(row)?;
        }
        ControlFlow::Continue(Some(origin.stream))
    }

    /// Passes over the lines that end before `offset` and its context. Tells whether there were any.
    fn skip_to(&mut self, offset: u64, lanes: &[Lane], context: usize) -> bool {
        let position = self.scan.position();
        let mut skipped = false;
        for &lane in lanes.iter().filter(|_| offset > position) {
            // One line more than the context shows the receiver that something was left out.
            let lines = context.saturating_add(1);
            let first = match context {
                0 => offset,
                _ => {
                    lines_back(&mut self.scan.tape, lane, position..offset, lines, Repeats::Apart).0
                }
            };
            for &stream in lane {
                let start = open_line(&mut self.scan.tape, stream, position..first).start;
                if start > position {
                    self.scan.skip(stream, start);
                    skipped = true;
                }
            }
        }
        self.scan.settle();
        skipped
    }
}
