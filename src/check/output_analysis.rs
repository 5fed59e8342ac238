//! One run's output, fed to the analyser as it grows.

use std::{collections::VecDeque, ops::ControlFlow};

use crate::{
    diagnose::Analyser,
    error::excerpt,
    logs::{Colour, Cursor, FullScreen, LogState, Reader},
    store::Record,
    task::Timestamp,
    view::output,
};

/// A run's first lines say which tools it has, so they are read however long ago they were.
const OPENING_LINES: usize = 100;
const KEPT_LINES: usize = 500;
const KEPT_LINE_BYTES: usize = 400;

pub struct OutputAnalysis {
    pub analyser: Analyser,
    pub last_lines: VecDeque<(Timestamp, String)>,
    /// After the last line that was read.
    pub cursor: Cursor,
    /// Some output was not read, since there was too much or it was never stored.
    pub has_gap: bool,
    run: u32,
    /// Where the caller's cursor points, until the reading has passed it.
    judge_from: Option<u64>,
    /// When the output at the caller's cursor was printed.
    left_behind_at: Option<Timestamp>,
    /// Where the log ended when it was last read.
    read_until: u64,
}

impl OutputAnalysis {
    pub fn new(record: &Record, judge_from: Option<Cursor>) -> Self {
        Self {
            analyser: Analyser::new(&record.spec().cwd, output::patterns(record.spec())),
            cursor: Cursor::at(&record.log, record.log_start),
            last_lines: VecDeque::new(),
            has_gap: false,
            run: record.run,
            left_behind_at: None,
            read_until: 0,
            judge_from: judge_from
                .map(|it| it.offset())
                .filter(|&offset| offset > record.log_start),
        }
    }

    /// Reads what is new, or its last `most_bytes`. A new run begins a new analysis.
    pub fn read_on(&mut self, record: &Record, most_bytes: u64) {
        if record.run != self.run || !self.cursor.belongs_to(&record.log) {
            *self = Self::new(record, None);
        }
        let reader = record.output();
        let recent = reader.end().saturating_sub(most_bytes);
        let gap_end = reader.end_of_last_gap(self.cursor.offset());
        let resume = gap_end.unwrap_or(0).max(recent);
        if self.cursor.offset() < resume {
            self.feed(&record.output().until(resume, LogState::Growing), OPENING_LINES);
        }
        if self.cursor.offset() < resume || gap_end.is_some() {
            self.analyser.note_gap();
            (self.cursor, self.has_gap) = (Cursor::at(&record.log, resume), true);
        }
        if let Some(offset) = self.judge_from.take() {
            self.feed(&record.output().until(offset, LogState::Growing), usize::MAX);
            self.analyser.forget_problems();
            self.left_behind_at = self.last_lines.back().map(|(at, _)| *at);
        }
        self.feed(&reader, usize::MAX);
        if std::mem::replace(&mut self.read_until, reader.end()) != reader.end()
            && let Some(screen) = record.full_screen(&reader)
        {
            self.judge_screen(&screen);
        }
    }

    /// What a full-screen program has drawn over no longer counts.
    fn judge_screen(&mut self, screen: &FullScreen) {
        self.analyser.note_gap();
        for line in screen.lines_of_panes() {
            let logged = self.last_lines.iter().rev().find(|(_, it)| it.contains(line.trim()));
            let at = logged.map_or(screen.drawn_at, |(at, _)| *at);
            self.analyser.feed(line, at);
            if Some(at) <= self.left_behind_at && !line.trim().is_empty() {
                self.analyser.forget_problems();
            }
        }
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
            if self.last_lines.len() == KEPT_LINES {
                self.last_lines.pop_front();
            }
            self.last_lines.push_back((line.at, excerpt(&line.text, KEPT_LINE_BYTES)));
            most_lines -= 1;
            if most_lines == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }
}
