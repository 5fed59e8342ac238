//! One run's output, fed to the analyser as it grows.

use std::ops::ControlFlow;

use crate::{
    diagnose::Analyser,
    logs::{Colour, Cursor, Reader, Tail},
    store::Record,
    task::Timestamp,
    view::output,
};

/// A run's first lines say which tools it has, so they are read however long ago they were.
const OPENING_LINES: usize = 100;

pub struct OutputAnalysis {
    pub analyser: Analyser,
    /// After the last line that was read.
    pub cursor: Cursor,
    /// The requests that failed in earlier checks, and stand unless the output shows them cured.
    pub recalled: Vec<String>,
    run: u32,
    /// Where the caller's cursor points, until the reading has passed it.
    dismissal: Option<u64>,
    is_opened: bool,
}

impl OutputAnalysis {
    pub fn new(record: &Record, dismissal: Option<Cursor>, recalled: Vec<String>) -> Self {
        Self {
            analyser: Analyser::new(&record.spec().cwd, output::patterns(record.spec())),
            cursor: Cursor::at(&record.log, record.log_start),
            recalled,
            run: record.run,
            dismissal: dismissal.map(|it| it.offset()).filter(|&offset| offset > record.log_start),
            is_opened: false,
        }
    }

    /// Reads what is new, or its last `most_bytes`. A new run begins a new output.
    pub fn read_on(&mut self, record: &Record, most_bytes: u64) {
        if record.run != self.run || !self.cursor.belongs_to(&record.log) {
            *self = Self::new(record, None, std::mem::take(&mut self.recalled));
        }
        let reader = record.output();
        let recent = reader.end().saturating_sub(most_bytes);
        let is_opening = !std::mem::replace(&mut self.is_opened, true);
        if is_opening && self.cursor.offset() < recent {
            self.feed(&reader, OPENING_LINES);
        }
        if self.cursor.offset() < recent {
            self.analyser.skip();
            self.cursor = Cursor::at(&record.log, recent);
        }
        if let Some(offset) = self.dismissal.take() {
            self.feed(&record.output().until(offset, Tail::Growing), usize::MAX);
            self.analyser.dismiss();
        }
        if is_opening {
            self.recalled.iter().for_each(|request| self.analyser.note_failure(request));
        }
        self.feed(&reader, usize::MAX);
    }

    /// Also takes a last line that has no end yet, after which no more can be read.
    pub fn finish(&mut self, record: &Record) {
        let reader = record.output();
        if let Some(line) = reader.unfinished().filter(|_| reader.end() > record.log_start) {
            self.analyser.feed(&line, reader.last_output_at().unwrap_or_else(Timestamp::now));
        }
    }

    fn feed(&mut self, reader: &Reader, mut most_lines: usize) {
        if reader.end() <= self.cursor.offset() {
            return;
        }
        self.cursor = reader.lines(self.cursor, Colour::Drop, |line| {
            self.analyser.feed(&line.text, line.at);
            most_lines -= 1;
            if most_lines == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }
}
