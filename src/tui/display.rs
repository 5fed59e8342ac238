//! The person's terminal: taking it over, drawing on it, reading from it, and giving it back.

use std::{
    io::{self, IsTerminal, Write},
    mem, panic,
    sync::{Mutex, PoisonError},
    thread,
};

use crossterm::{
    cursor, event, queue,
    style::{self, Attribute, SetAttribute, SetBackgroundColor, SetForegroundColor},
    terminal::{self, Clear, ClearType},
};
use ratatui_core::{
    buffer::{Buffer, Cell},
    layout::{Position, Rect},
    style::{Color, Modifier},
};
use tokio::sync::mpsc;

use crate::{
    error::{Error, Result},
    os,
};

/// The alternate screen, no wrapping at the edge, no cursor, and pastes that are marked as such.
const ENTER: &str = "\x1b[?1049h\x1b[?7l\x1b[?25l\x1b[?2004h";
const LEAVE: &str = "\x1b[0m\x1b[?2004l\x1b[?25h\x1b[?7h\x1b[?1049l";
/// Clicks, drags and the wheel. crossterm's own command would also report every movement.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";
const ATTRIBUTES: [(Modifier, Attribute); 7] = [
    (Modifier::BOLD, Attribute::Bold),
    (Modifier::DIM, Attribute::Dim),
    (Modifier::ITALIC, Attribute::Italic),
    (Modifier::UNDERLINED, Attribute::Underlined),
    (Modifier::REVERSED, Attribute::Reverse),
    (Modifier::HIDDEN, Attribute::Hidden),
    (Modifier::CROSSED_OUT, Attribute::CrossedOut),
];

/// The messages of panics, kept until the terminal is given back. On the alternate screen they
/// would vanish with it.
static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// All that the terminal is to show.
pub struct Frame {
    pub cells: Buffer,
    pub cursor: Option<Position>,
    /// Without this, the mouse selects text as it does in a shell.
    pub takes_mouse: bool,
}

/// Gives the terminal back when it is dropped.
pub struct Display {
    shown: Frame,
    events: mpsc::Receiver<event::Event>,
}

/// Refuses unless a person could use the terminal UI here.
pub fn require_terminal() -> Result<()> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb {
        return Ok(());
    }
    Err(Error::invalid(
        "the terminal UI needs a terminal that can move its cursor, as both input and output; \
         `taskward list` and `taskward logs -f` need none",
    ))
}

impl Display {
    pub fn open() -> Result<Self> {
        terminal::enable_raw_mode().map_err(|cause| Error::io("take over the terminal", &cause))?;
        panic::set_hook(Box::new(|panic| {
            PANICS.lock().unwrap_or_else(PoisonError::into_inner).push(panic.to_string());
        }));
        let (sender, events) = mpsc::channel(1024);
        // This is not crossterm's async stream, which would hang our thread once the terminal is gone.
        thread::spawn(move || {
            while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {}
        });
        let _ = write(ENTER.as_bytes());
        let shown = Frame { cells: Buffer::default(), cursor: None, takes_mouse: false };
        Ok(Self { shown, events })
    }

    pub fn area() -> Rect {
        let (rows, columns) = os::terminal_size().unwrap_or((24, 80));
        Rect::new(0, 0, columns, rows)
    }

    /// `None` once the terminal is gone.
    pub async fn next_event(&mut self) -> Option<event::Event> {
        self.events.recv().await
    }

    /// Makes the next frame be written whole.
    pub fn invalidate(&mut self) {
        self.shown.cells = Buffer::default();
    }

    /// Writes what differs from the last frame, which may be nothing.
    pub fn show(&mut self, frame: Frame) -> io::Result<()> {
        let mut last = mem::replace(&mut self.shown, frame);
        let (frame, mut out) = (&self.shown, Vec::new());
        if frame.takes_mouse != last.takes_mouse {
            out.extend(if frame.takes_mouse { MOUSE_ON } else { MOUSE_OFF }.bytes());
        }
        if frame.cells.area != last.cells.area {
            last.cells = Buffer::empty(frame.cells.area);
            queue!(out, Clear(ClearType::All))?;
        }
        erase_changed_rows(&mut out, &mut last.cells, &frame.cells)?;
        write_cells(&mut out, last.cells.diff_iter(&frame.cells))?;
        if out.is_empty() && frame.cursor == last.cursor {
            return Ok(());
        }
        if let Some(Position { x, y }) = frame.cursor {
            queue!(out, cursor::MoveTo(x, y), cursor::Show)?;
        }
        let mut whole = Vec::new();
        queue!(whole, terminal::BeginSynchronizedUpdate, cursor::Hide)?;
        whole.extend(out);
        queue!(whole, terminal::EndSynchronizedUpdate)?;
        write(&whole)
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        // One more event ends the thread that reads them, which would take what is typed for the shell.
        self.events.close();
        os::raise_resize();
        let _ = write([MOUSE_OFF, LEAVE].concat().as_bytes());
        let _ = terminal::disable_raw_mode();
        // The hook cannot be changed during a panic, which ends the program in any case.
        if !thread::panicking() {
            drop(panic::take_hook());
        }
        for message in PANICS.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            let _ = writeln!(io::stderr(), "taskward has a bug: {message}");
        }
    }
}

fn write(bytes: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes).and_then(|()| output.flush())
}

/// A terminal may give a character more cells than we do, so only erasing its row removes all of it.
fn erase_changed_rows(out: &mut Vec<u8>, shown: &mut Buffer, next: &Buffer) -> io::Result<()> {
    let width = usize::from(next.area.width.max(1));
    let rows = shown.content.chunks_mut(width).zip(next.content.chunks(width));
    for (y, (shown, next)) in (0..).zip(rows) {
        if *shown != *next && shown.iter().any(|cell| !cell.symbol().is_ascii()) {
            queue!(out, cursor::MoveTo(0, y), Clear(ClearType::CurrentLine))?;
            shown.iter_mut().for_each(Cell::reset);
        }
    }
    Ok(())
}

fn write_cells<'a>(
    out: &mut Vec<u8>,
    cells: impl Iterator<Item = (u16, u16, &'a Cell)>,
) -> io::Result<()> {
    let (mut next_position, mut style) = (None, None);
    for (x, y, cell) in cells {
        if next_position != Some((x, y)) {
            queue!(out, cursor::MoveTo(x, y))?;
        }
        if style.replace(cell.style()) != Some(cell.style()) {
            write_style(out, cell)?;
        }
        // All text passes this point, so none of it can act on the terminal.
        let symbol = if cell.symbol().contains(char::is_control) { " " } else { cell.symbol() };
        out.extend(symbol.bytes());
        // Terminals disagree on the width of some characters, which must not shift the rest.
        next_position = (symbol.is_ascii() || symbol == "─").then_some((x + 1, y));
    }
    style.map_or(Ok(()), |_| queue!(out, SetAttribute(Attribute::Reset)))
}

fn write_style(out: &mut Vec<u8>, cell: &Cell) -> io::Result<()> {
    queue!(out, SetAttribute(Attribute::Reset))?;
    for (_, attribute) in ATTRIBUTES.iter().filter(|(it, _)| cell.modifier.contains(*it)) {
        queue!(out, SetAttribute(*attribute))?;
    }
    if let Some(colour) = terminal_colour(cell.fg) {
        queue!(out, SetForegroundColor(colour))?;
    }
    terminal_colour(cell.bg).map_or(Ok(()), |colour| queue!(out, SetBackgroundColor(colour)))
}

/// `None` for the theme's own foreground or background.
fn terminal_colour(colour: Color) -> Option<style::Color> {
    use Color::*;
    #[rustfmt::skip]
    const PALETTE: [Color; 16] = [
        Black, Red, Green, Yellow, Blue, Magenta, Cyan, Gray,
        DarkGray, LightRed, LightGreen, LightYellow, LightBlue, LightMagenta, LightCyan, White,
    ];
    match colour {
        _ if style::Colored::ansi_color_disabled_memoized() => None,
        Rgb(r, g, b) => Some(style::Color::Rgb { r, g, b }),
        Indexed(index) => Some(style::Color::AnsiValue(index)),
        named => {
            PALETTE.iter().position(|it| *it == named).map(|it| style::Color::AnsiValue(it as u8))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs::File, io::Read, process::Command};

    use super::*;
    use crate::tui::workers::Workers;

    const ON_TERMINAL: &str = "TASKWARD_TEST_ON_TERMINAL";

    /// Runs itself again on a terminal of its own, where a worker panics.
    #[tokio::test]
    async fn a_panic_gives_the_terminal_back_and_is_then_told() {
        if env::var_os(ON_TERMINAL).is_some() {
            let (_display, mut workers) = (Display::open().unwrap(), Workers::<()>::default());
            workers.spawn(|_| async { assert!(env::var_os(ON_TERMINAL).is_none(), "on purpose") });
            return workers.next().await;
        }
        let (pty, other_end) = os::Pty::open(24, 80).unwrap();
        let end = || other_end.try_clone().unwrap();
        let status = Command::new(env::current_exe().unwrap())
            .args(["a_panic_gives_the_terminal_back", "--nocapture"])
            .env(ON_TERMINAL, "1")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .status();
        assert!(!status.unwrap().success());
        assert!(pty.line_limit().is_some(), "the terminal is still raw");
        drop(other_end);
        let mut shown = Vec::new();
        let _closed = File::from(pty.handle().unwrap()).read_to_end(&mut shown);
        let shown = String::from_utf8_lossy(&shown);
        let (before, after) = shown.split_once(LEAVE).unwrap();
        assert!(before.contains(ENTER) && !before.contains("on purpose"), "{shown:?}");
        assert!(after.contains("on purpose"), "{shown:?}");
    }
}
