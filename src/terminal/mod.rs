//! A terminal emulator: a program's output in, its screen and the answers to its queries out.

mod panics;
mod queries;
pub mod refit;
mod sequences;
#[cfg(test)]
mod tests;

use std::num::NonZeroU16;

pub use queries::without_queries;
pub use sequences::whole_length;
use sequences::{Piece, pieces};
use serde::{Deserialize, Serialize};
use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

/// Each cell takes memory in the keeper, so a larger window is only partly used.
const MAX_ROWS: u16 = 500;
const MAX_COLUMNS: u16 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: NonZeroU16,
    pub columns: NonZeroU16,
}

impl Size {
    /// The size of a task's terminal until somebody attaches.
    pub const DEFAULT: Self =
        Self { rows: NonZeroU16::new(40).unwrap(), columns: NonZeroU16::new(160).unwrap() };

    /// `None` for a terminal that does not know its size, and so reports zero.
    pub fn new(rows: u16, columns: u16) -> Option<Self> {
        let rows = NonZeroU16::new(rows.min(MAX_ROWS))?;
        Some(Self { rows, columns: NonZeroU16::new(columns.min(MAX_COLUMNS))? })
    }
}

/// The size that a viewer wants for as long as it looks.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct HoldSize {
    pub size: Size,
    /// It continues a hold of the same size, and so takes the terminal from no later viewer.
    pub renews: bool,
}

pub struct Emulator {
    parser: vt100::Parser<ScrolledRows>,
    /// The beginning of a sequence or a character whose end has not come yet.
    unfinished: Vec<u8>,
    /// The sequence that last set the scrolling region, which vt100 leaves out of a repaint.
    scrolling_region: Vec<u8>,
    answers: Vec<u8>,
    has_reported_cursor: bool,
}

/// What [`Emulator::advance`] has done.
pub struct Step {
    /// How many of the bytes it took.
    pub length: usize,
    /// They belong to the alternate screen, or switch to or from it.
    pub is_drawing: bool,
    /// The rows of the alternate screen, if the step has left it.
    pub last_screen: Option<Vec<String>>,
}

impl Emulator {
    pub fn new(size: Size) -> Self {
        let callbacks = ScrolledRows::default();
        Self {
            parser: vt100::Parser::new_with_callbacks(size.rows, size.columns, 0, callbacks),
            unfinished: Vec::new(),
            scrolling_region: Vec::new(),
            answers: Vec::new(),
            has_reported_cursor: false,
        }
    }

    pub fn process(&mut self, mut output: &[u8]) {
        while !output.is_empty() {
            output = &output[self.advance(output).length..];
        }
    }

    /// Takes `output` as far as it stays on one of the two screens.
    pub fn advance(&mut self, output: &[u8]) -> Step {
        let held = self.unfinished.len();
        let bytes = [&std::mem::take(&mut self.unfinished), output].concat();
        let (was_full_screen, whole) = (self.is_full_screen(), whole_length(&bytes));
        let mut position = 0;
        for piece in pieces(&bytes[..whole]) {
            let switches = piece.switches_screen(was_full_screen);
            if switches && !was_full_screen && position > held {
                return Step { length: position - held, is_drawing: false, last_screen: None };
            }
            let last_screen = (switches && was_full_screen).then(|| self.rows());
            self.apply(piece);
            position += piece.bytes().len();
            if switches {
                return Step { length: position - held, is_drawing: true, last_screen };
            }
        }
        self.unfinished = bytes[whole..].into();
        Step { length: output.len(), is_drawing: was_full_screen, last_screen: None }
    }

    /// Where vt100 fails, the change is lost, and a new parser goes on with the screen's content.
    fn change(&mut self, change: impl FnOnce(&mut vt100::Parser<ScrolledRows>)) {
        if panics::catch(|| change(&mut self.parser)).is_none() {
            let (size, repaint) = (self.size(), panics::catch(|| self.repaint()));
            let scrolled = std::mem::take(self.parser.callbacks_mut());
            self.parser = vt100::Parser::new_with_callbacks(size.rows, size.columns, 0, scrolled);
            panics::catch(|| self.parser.process(&repaint.unwrap_or_default()));
        }
    }

    fn apply(&mut self, piece: Piece) {
        for line in piece.for_vt100().split_inclusive(|&byte| byte == b'\n') {
            self.change(|parser| parser.process(line));
        }
        let Piece::Sequence(sequence) = piece else { return };
        if piece.sets_scrolling_region() {
            self.scrolling_region = sequence.into();
        } else if piece.switches_screen(true) || piece.switches_screen(false) {
            self.scrolling_region.clear();
        } else if let Some(answer) = queries::answer(sequence, self.parser.screen()) {
            self.has_reported_cursor |= answer.ends_with('R');
            self.answers.extend(answer.bytes());
        }
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn size(&self) -> Size {
        let (rows, columns) = self.parser.screen().size();
        Size { rows, columns }
    }

    pub fn resize(&mut self, size: Size) {
        if size != self.size() {
            self.change(|parser| parser.screen_mut().set_size(size.rows, size.columns));
            self.scrolling_region.clear();
        }
    }

    /// Whether the program uses the alternate screen, as editors, pagers and dashboards do.
    pub fn is_full_screen(&self) -> bool {
        self.parser.screen().alternate_screen()
    }

    /// Whether the program draws at fixed positions, so that replaying its last lines on another
    /// terminal would put its later output in the wrong place.
    pub fn needs_repaint(&self) -> bool {
        self.is_full_screen() || self.has_reported_cursor
    }

    /// The screen's text, without the blank rows above and below it.
    pub fn rows(&self) -> Vec<String> {
        let rows = self.parser.screen().rows(0, self.size().columns.get());
        let mut rows: Vec<_> =
            rows.map(|row| row.trim_end().to_owned()).skip_while(String::is_empty).collect();
        while rows.pop_if(|row| row.is_empty()).is_some() {}
        rows
    }

    /// Output that brings a terminal of the same size into this one's state.
    pub fn repaint(&self) -> Vec<u8> {
        let screen = self.parser.screen();
        let enter = if self.is_full_screen() { "\x1b[?1049h" } else { "" };
        let mut output = (enter.to_owned() + &screen.state_formatted()).into_bytes();
        if !self.scrolling_region.is_empty() {
            // Setting the region moves the cursor.
            output.extend(&self.scrolling_region);
            output.extend(screen.cursor_state_formatted().bytes());
            output.extend(screen.attributes_formatted().bytes());
        }
        output.extend(&self.unfinished);
        output
    }

    /// What the terminal types in answer to the queries so far.
    pub fn take_answers(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.answers)
    }

    /// The rows that have scrolled off the top of the alternate screen.
    pub fn take_scrolled_rows(&mut self) -> Vec<String> {
        std::mem::take(&mut self.parser.callbacks_mut().0)
    }
}

#[derive(Default)]
struct ScrolledRows(Vec<String>);

impl vt100::Callbacks for ScrolledRows {
    fn on_scroll(&mut self, row: RowContents<'_>, is_alternate_screen: bool) {
        let (mut formatted, mut state) = (String::new(), BasicFormattedCaptureState::new());
        if is_alternate_screen && row.write_formatted_basic(&mut formatted, &mut state).is_ok() {
            let text: String = basic_formatted_to_plain(&formatted).collect();
            self.0.extend(Some(text.trim_end().to_owned()).filter(|text| !text.is_empty()));
        }
    }
}
