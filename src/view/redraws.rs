//! Keeps a pane right when a task draws over lines that the pane already holds.
//!
//! The output is replayed from some way before the pane's cursor, once up to that cursor and once
//! beyond. Where the two differ, the task has drawn over what it had printed.

use std::{collections::VecDeque, ops::ControlFlow, sync::LazyLock};

use regex::bytes::Regex;

use crate::{
    api::Redrawn,
    logs::{Colour, Cursor, Line, LogState, Reader, Stream},
    store::Record,
};

/// Twice as many as a redraw can reach back over, so that they hold the last drawing in whole.
const REPLAYED_LINES: usize = 256;
/// How far before the cursor a drawing may have begun, and how much after it is looked at.
const BYTES_BEFORE: u64 = 16 << 10;
const BYTES_AFTER: usize = 1 << 20;

static CURSOR_UP: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9]*[AF]").ok());

/// The last lines that a pane holds of each stream, oldest first.
#[derive(Default)]
pub struct HeldLines {
    stdout: Held,
    stderr: Held,
}

#[derive(Default)]
struct Held {
    /// Those that the replay has not given again.
    lines: VecDeque<String>,
    /// The replay has given another line in place of the first of these.
    differs: bool,
}

impl HeldLines {
    /// What a pane at `cursor` holds, and from where to replay. Nothing, unless the task redraws.
    pub fn at(record: &Record, reader: &Reader, cursor: Cursor) -> (Self, Cursor) {
        let mut held = Self::default();
        let (bytes, _) = reader.raw(cursor.offset().saturating_sub(BYTES_BEFORE), BYTES_AFTER);
        if !CURSOR_UP.as_ref().is_some_and(|it| it.is_match(&bytes)) {
            return (held, cursor);
        }
        let earlier = record.output().until(cursor.position(), LogState::Growing);
        let start = earlier.last_lines_start(0, REPLAYED_LINES);
        earlier.lines(start, Colour::Keep, |line| {
            held.of(line.stream).lines.push_back(line.text);
            ControlFlow::Continue(())
        });
        (held, start)
    }

    /// Takes the next line of the replay, and tells whether the pane has it already.
    pub fn has(&mut self, line: &Line) -> bool {
        let held = self.of(line.stream);
        held.differs = held.differs || held.lines.pop_front_if(|it| *it == line.text).is_none();
        !held.differs
    }

    /// Once the replay is over.
    pub fn redrawn(&self) -> Redrawn {
        Redrawn { stdout: self.stdout.lines.len(), stderr: self.stderr.lines.len() }
    }

    fn of(&mut self, stream: Stream) -> &mut Held {
        if stream == Stream::Stderr { &mut self.stderr } else { &mut self.stdout }
    }
}
