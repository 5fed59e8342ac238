//! The person's terminal, lent to a task and then put back as it was.

use std::io::{self, Write};

use memchr::memmem::rfind;
use rustix::{
    stdio::stdin,
    termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr},
};

const ENTER_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049h";
const LEAVE_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049l";
/// Plain text, a visible cursor and ordinary keys; no reports of mouse, focus or pasting.
const RESET_MODES: &[u8] = b"\x1b[0m\x1b[?25h\x1b[?1l\x1b>\x1b[?1000;1002;1003;1004;1006;2004l";

/// Raw mode, until it is dropped.
pub struct RawTerminal {
    saved: Termios,
    is_on_alternate_screen: bool,
    is_mid_line: bool,
}

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        let saved = tcgetattr(stdin())?;
        let mut raw = saved.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { saved, is_on_alternate_screen: false, is_mid_line: false })
    }

    /// Notes what `output` leaves to be undone.
    pub fn note(&mut self, output: &[u8]) {
        let [entered, left] =
            [ENTER_ALTERNATE_SCREEN, LEAVE_ALTERNATE_SCREEN].map(|code| rfind(output, code));
        if entered != left {
            self.is_on_alternate_screen = entered > left;
        }
        self.is_mid_line = !output.ends_with(b"\n");
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.saved);
        let leave = if self.is_on_alternate_screen { LEAVE_ALTERNATE_SCREEN } else { b"" };
        let line_end: &[u8] = if self.is_mid_line { b"\n" } else { b"" };
        let mut output = io::stdout();
        let _ = output.write_all(&[leave, RESET_MODES, line_end].concat()).and(output.flush());
    }
}

/// Rows and columns, if the terminal knows them.
pub fn size() -> Option<(u16, u16)> {
    let size = tcgetwinsize(stdin()).ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some((size.ws_row, size.ws_col))
}
