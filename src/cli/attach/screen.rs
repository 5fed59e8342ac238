//! What a task's output has done to the person's screen, so that it can be undone.

use std::{io, io::Write};

use memchr::memmem::rfind;

const ENTER_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049h";
const LEAVE_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049l";
/// Plain text, a visible cursor and ordinary keys; no reports of mouse, focus or pasting.
const RESET_MODES: &[u8] = b"\x1b[0m\x1b[?25h\x1b[?1l\x1b>\x1b[?1000;1002;1003;1004;1006;2004l";

/// Puts the screen back when it is dropped.
#[derive(Default)]
pub struct Screen {
    is_on_alternate_screen: bool,
    is_mid_line: bool,
}

impl Screen {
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

impl Drop for Screen {
    fn drop(&mut self) {
        let leave = if self.is_on_alternate_screen { LEAVE_ALTERNATE_SCREEN } else { b"" };
        let line_end: &[u8] = if self.is_mid_line { b"\n" } else { b"" };
        let mut output = io::stdout();
        let _ = output.write_all(&[leave, RESET_MODES, line_end].concat()).and(output.flush());
    }
}
