//! Turns raw lines into the rows that a terminal would have left, except that clearing the screen
//! erases no history.
//!
//! A raw line adds one row at most, so resuming from a row's cursor never skips another row.

use std::{collections::VecDeque, iter};

use super::{
    Colour,
    escapes::{Token, number, printable, strip, tokens},
    scan::LineMeta,
    style::Style,
};

/// How many rows a redraw can reach back over.
const MAX_REDRAW_ROWS: usize = 128;
/// How far the cursor can be moved past the end of the text.
const MAX_CURSOR_COLUMN: usize = 512;
/// This limit keeps redraws from growing one row without end.
const MAX_ROW_CHARS: usize = 64 * 1024;

/// What a terminal would have left of `bytes`: lines joined by newlines, with none at the end.
#[cfg(test)]
pub fn clean(bytes: &[u8]) -> String {
    use super::{Stream, long_lines::LineBuffer};

    let mut screens = Screens::new(Colour::Drop);
    let (mut buffer, mut line) = (LineBuffer::new(None), Vec::new());
    for raw in bytes.split_inclusive(|&byte| byte == b'\n') {
        let body = raw.strip_suffix(b"\n");
        buffer.push(body.unwrap_or(raw));
        buffer.take(&mut line);
        let terminated = body.is_some();
        screens.draw(&line, LineMeta { terminated, ..LineMeta::without_position(Stream::Stdout) });
    }
    screens.drain().map(|row| row.text).collect::<Vec<_>>().join("\n")
}

/// A cleaned line.
#[derive(Debug, Clone)]
pub struct Row {
    pub text: String,
    /// A style for each character, or none at all if colours are dropped.
    pub styles: Vec<Style>,
    pub meta: LineMeta,
    /// Its position among the rows of both streams.
    order: u64,
}

impl Row {
    pub fn plain(text: String, meta: LineMeta) -> Self {
        Self { text, styles: Vec::new(), meta, order: 0 }
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }
}

/// A screen for each stream, so that neither draws over the other's lines.
pub struct Screens {
    screens: [Screen; 2],
    drawn: u64,
    scratch: Vec<u8>,
}

impl Screens {
    pub fn new(colour: Colour) -> Self {
        let style = (colour == Colour::Keep).then(Style::default);
        let screen = || Screen { rows: VecDeque::new(), current: 0, top: 0, style };
        Self { screens: [screen(), screen()], drawn: 0, scratch: Vec::new() }
    }

    /// Draws one raw line, given without its newline.
    pub fn draw(&mut self, line: &[u8], meta: LineMeta) {
        self.drawn += 1;
        let screen = &mut self.screens[meta.stream.index()];
        let mut row = Row { text: String::new(), styles: Vec::new(), meta, order: self.drawn };
        let stripped = strip(line, &mut self.scratch);
        if stripped.redraws || screen.current < screen.rows.len() {
            row.meta.count = 1;
            (0..meta.count).for_each(|_| Redraw::new(screen, row.clone()).run(line));
        } else {
            screen.append(row, line, stripped.text);
        }
        if !meta.terminated {
            screen.rows.pop_back_if(|row| row.order == self.drawn && row.is_blank());
            screen.current = screen.current.min(screen.rows.len());
        }
    }

    /// The oldest row, once no redraw can reach it.
    pub fn pop_final(&mut self) -> Option<Row> {
        let rows: usize = self.screens.iter().map(|screen| screen.rows.len()).sum();
        if rows > MAX_REDRAW_ROWS { self.pop() } else { None }
    }

    /// All rows, oldest first.
    pub fn drain(&mut self) -> impl Iterator<Item = Row> {
        iter::from_fn(|| self.pop())
    }

    fn pop(&mut self) -> Option<Row> {
        let first = |screen: &&mut Screen| screen.rows.front().map_or(u64::MAX, |row| row.order);
        let screen = self.screens.iter_mut().min_by_key(first)?;
        screen.current = screen.current.saturating_sub(1);
        screen.top = screen.top.saturating_sub(1);
        screen.rows.pop_front()
    }
}

struct Screen {
    rows: VecDeque<Row>,
    /// The row on which the next raw line starts. It is past the last row, except during a redraw.
    current: usize,
    /// The rows before this one are history: the screen was cleared after them.
    top: usize,
    /// The style in force, or `None` if colours are dropped.
    style: Option<Style>,
}

impl Screen {
    /// Adds a line that moves no cursor, which is the common case. `text` is `line` without
    /// escapes.
    fn append(&mut self, mut row: Row, line: &[u8], text: &[u8]) {
        match &mut self.style {
            None => row.text = printable(text).into_owned(),
            Some(style) => tokens(line).for_each(|token| match token {
                Token::Control { params, action: b'm' } => style.apply(params),
                Token::Text(text) => {
                    let text = printable(text);
                    row.text.push_str(&text);
                    row.styles.extend(text.chars().map(|_| *style));
                }
                _ => {}
            }),
        }
        self.rows.push_back(row);
        self.current += 1;
    }
}

/// The drawing of one raw line that moves the cursor.
struct Redraw<'a> {
    screen: &'a mut Screen,
    /// The empty row that this line has added at the bottom.
    blank: Row,
    /// The current row, split into characters.
    cells: Vec<(char, Style)>,
    column: usize,
    /// The cells before this one are history: the screen was cleared in mid-line.
    margin: usize,
    /// The terminal's number for the current row, once this line has jumped to it.
    terminal_row: Option<usize>,
    saved_column: Option<usize>,
}

impl<'a> Redraw<'a> {
    fn new(screen: &'a mut Screen, blank: Row) -> Self {
        screen.rows.push_back(blank.clone());
        let mut redraw = Self {
            screen,
            blank,
            cells: Vec::new(),
            column: 0,
            margin: 0,
            terminal_row: None,
            saved_column: None,
        };
        redraw.load();
        redraw
    }

    fn run(mut self, line: &[u8]) {
        for token in tokens(line) {
            match token {
                Token::Text(text) => printable(text).chars().for_each(|c| self.put(c)),
                Token::Return => self.column = self.margin,
                Token::Control { params, action } => self.control(params, action),
                Token::Ignored => {}
            }
        }
        self.store();
        let Screen { rows, current, top, .. } = self.screen;
        while rows.len() > *current + 1 && rows.pop_back_if(|row| row.is_blank()).is_some() {}
        let is_last = rows.len() == *current + 1;
        let row = &mut rows[*current];
        row.meta.at = self.blank.meta.at;
        if is_last {
            (row.meta, row.order) = (self.blank.meta, self.blank.order);
        }
        *current += 1;
        if self.margin > 0 {
            *top = *current;
        }
    }

    fn put(&mut self, character: char) {
        if self.column < MAX_ROW_CHARS {
            if self.cells.len() <= self.column {
                self.cells.resize(self.column + 1, (' ', Style::default()));
            }
            self.cells[self.column] = (character, self.screen.style.unwrap_or_default());
            self.column += 1;
        }
    }

    fn control(&mut self, params: &[u8], action: u8) {
        let mode = number(params);
        let count = mode.clamp(1, MAX_ROW_CHARS);
        match (action, mode) {
            (b'm', _) => self.screen.style.iter_mut().for_each(|style| style.apply(params)),
            (b'A' | b'F', _) => self.move_up(count),
            (b'B' | b'E', _) => self.move_to_row(self.screen.current + count),
            (b'C', _) => self.move_to_column(self.column + count),
            (b'D', _) => self.move_to_column(self.column.saturating_sub(count)),
            (b'G', _) => self.move_to_column(self.margin + count - 1),
            (b'K', 0) => self.cells.truncate(self.column),
            (b'K', 1) => {
                let erased = self.cells.iter_mut().take(self.column + 1).skip(self.margin);
                erased.for_each(|cell| *cell = (' ', Style::default()));
            }
            (b'K', _) => self.cells.truncate(self.margin),
            (b'J', 0) => self.erase_below(),
            (b'J', _) => self.start_new_screen(),
            (b'H' | b'f', _) => self.jump(params),
            (b's', _) if params.is_empty() => self.saved_column = Some(self.column),
            (b'u', _) if params.is_empty() => {
                self.move_to_column(self.saved_column.unwrap_or(self.column))
            }
            _ => {}
        }
        if matches!(action, b'E' | b'F') {
            self.column = self.margin;
        }
    }

    /// Which line a terminal has in a given row is not known, except for the row of the last jump.
    /// That is enough for a prompt such as nushell's, which jumps to its start at every key.
    fn jump(&mut self, params: &[u8]) {
        let mut numbers = params.split(|&byte| byte == b';').map(|param| number(param).max(1));
        let (row, column) = (numbers.next(), numbers.next().unwrap_or(1));
        if row != self.terminal_row {
            self.start_new_screen();
            self.terminal_row = row;
        }
        self.move_to_column(self.margin + column.min(MAX_ROW_CHARS) - 1);
    }

    fn move_to_column(&mut self, column: usize) {
        self.column = column.min(self.cells.len().max(MAX_CURSOR_COLUMN)).max(self.margin);
    }

    fn move_up(&mut self, count: usize) {
        self.store();
        let Screen { rows, current, top, .. } = &mut *self.screen;
        for _ in 0..count.min(MAX_REDRAW_ROWS) {
            if *current <= *top {
                break;
            }
            let above = &mut rows[*current - 1];
            if above.meta.count == 1 {
                *current -= 1;
            } else {
                // This row stands for repeated lines, and the cursor reaches only the last.
                above.meta.count -= 1;
                let last = Row { meta: LineMeta { count: 1, ..above.meta }, ..above.clone() };
                rows.insert(*current, last);
            }
        }
        self.load();
    }

    fn move_to_row(&mut self, row: usize) {
        self.store();
        self.screen.current = row.min(self.screen.rows.len() - 1);
        self.load();
    }

    fn erase_below(&mut self) {
        self.cells.truncate(self.column);
        for row in self.screen.rows.iter_mut().skip(self.screen.current + 1) {
            row.text.clear();
            row.styles.clear();
        }
    }

    /// Moves the cursor past all that has been drawn, which then cannot be drawn over.
    fn start_new_screen(&mut self) {
        self.move_to_row(usize::MAX);
        self.screen.top = self.screen.current;
        if !self.cells.is_empty() {
            self.cells.push((' ', Style::default()));
        }
        self.margin = self.cells.len();
        self.column = self.margin;
    }

    fn load(&mut self) {
        self.terminal_row = None;
        let row = &self.screen.rows[self.screen.current];
        let styles = row.styles.iter().copied().chain(iter::repeat(Style::default()));
        self.cells.clear();
        self.cells.extend(row.text.chars().zip(styles));
    }

    /// Writes the cells back to their row, without the trailing spaces with which a redraw blanks
    /// out a longer line.
    fn store(&mut self) {
        let len = self.cells.iter().rposition(|cell| cell.0 != ' ').map_or(0, |last| last + 1);
        let cells = self.cells[..len].iter();
        let row = &mut self.screen.rows[self.screen.current];
        row.text = cells.clone().map(|cell| cell.0).collect();
        if self.screen.style.is_some() {
            row.styles = cells.map(|cell| cell.1).collect();
        }
    }
}
