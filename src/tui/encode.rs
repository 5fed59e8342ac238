//! Keys, pastes and the mouse as the bytes that an xterm would send to the program on its screen.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use vt100::{MouseProtocolEncoding, MouseProtocolMode, Screen};

pub fn key(KeyEvent { code, modifiers, .. }: KeyEvent, screen: &Screen) -> Vec<u8> {
    let held = |modifier| u8::from(modifiers.contains(modifier));
    let (shift, alt, control) =
        (held(KeyModifiers::SHIFT), held(KeyModifiers::ALT), held(KeyModifiers::CONTROL));
    let modifier = 1 + shift + 2 * alt + 4 * control;
    let lettered = |prefix: char, letter: char| match modifier {
        1 => format!("\x1b{prefix}{letter}"),
        _ => format!("\x1b[1;{modifier}{letter}"),
    };
    let cursor = |letter| lettered(if screen.application_cursor() { 'O' } else { '[' }, letter);
    let numbered = |number: u8| match modifier {
        1 => format!("\x1b[{number}~"),
        _ => format!("\x1b[{number};{modifier}~"),
    };
    let plain = |character: char| format!("{}{character}", "\x1b".repeat(alt.into()));
    let text = match code {
        // crossterm reads the four control characters after Ctrl-[ as Ctrl-4 to Ctrl-7.
        KeyCode::Char(digit @ '4'..='7') if control == 1 => {
            plain((digit as u8 - b'4' + 0x1c).into())
        }
        KeyCode::Char(character) if control == 1 => plain((character as u8 & 0x1f).into()),
        KeyCode::Char(character) => plain(character),
        KeyCode::Enter => plain('\r'),
        KeyCode::Tab => plain('\t'),
        KeyCode::Backspace => plain('\x7f'),
        KeyCode::Esc => plain('\x1b'),
        KeyCode::BackTab => "\x1b[Z".into(),
        KeyCode::Up => cursor('A'),
        KeyCode::Down => cursor('B'),
        KeyCode::Right => cursor('C'),
        KeyCode::Left => cursor('D'),
        KeyCode::End => cursor('F'),
        KeyCode::Home => cursor('H'),
        KeyCode::Insert => numbered(2),
        KeyCode::Delete => numbered(3),
        KeyCode::PageUp => numbered(5),
        KeyCode::PageDown => numbered(6),
        KeyCode::F(number @ 1..=4) => lettered('O', (b'O' + number).into()),
        KeyCode::F(number @ 5..=12) => {
            numbered([15, 17, 18, 19, 20, 21, 23, 24][usize::from(number - 5)])
        }
        _ => String::new(),
    };
    text.into_bytes()
}

pub fn paste(text: &str, screen: &Screen) -> Vec<u8> {
    if screen.bracketed_paste() { format!("\x1b[200~{text}\x1b[201~").into() } else { text.into() }
}

/// `None` unless the program has asked for such events. The event's place is within its screen.
pub fn mouse(event: MouseEvent, screen: &Screen) -> Option<Vec<u8>> {
    use MouseProtocolMode::{AnyMotion, ButtonMotion, Press};
    let number = |button| match button {
        MouseButton::Left => 0,
        MouseButton::Middle => 1,
        MouseButton::Right => 2,
    };
    let (button, is_release) = match (event.kind, screen.mouse_protocol_mode()) {
        (_, MouseProtocolMode::None) | (MouseEventKind::Up(_), Press) => return None,
        (MouseEventKind::Down(button), _) => (number(button), false),
        (MouseEventKind::Up(button), _) => (number(button), true),
        (MouseEventKind::Drag(button), ButtonMotion | AnyMotion) => (32 + number(button), false),
        (MouseEventKind::ScrollUp, _) => (64, false),
        (MouseEventKind::ScrollDown, _) => (65, false),
        _ => return None,
    };
    let (x, y) = (event.column + 1, event.row + 1);
    if screen.mouse_protocol_encoding() == MouseProtocolEncoding::Sgr {
        return Some(
            format!("\x1b[<{button};{x};{y}{}", if is_release { 'm' } else { 'M' }).into(),
        );
    }
    let values = [if is_release { 3 } else { button }, x, y].map(|it| u8::try_from(it + 32).ok());
    b"\x1b[M".map(Some).into_iter().chain(values).collect()
}
