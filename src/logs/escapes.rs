//! Splits output into text and terminal controls. A search runs a whole log through here, so text
//! is passed on in slices, and not by the character as terminal parsers do.

use std::{borrow::Cow, iter};

use memchr::memchr3;

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
const BELL: u8 = 0x07;

/// `bytes` without escapes and carriage returns, as valid UTF-8. Redraws are not collapsed.
pub fn strip_escapes(bytes: &[u8]) -> String {
    printable(strip(bytes, &mut Vec::new()).text).into_owned()
}

#[derive(Debug, Clone, Copy)]
pub enum Token<'a> {
    /// This includes newlines, and the stray control characters that [`printable`] drops.
    Text(&'a [u8]),
    /// A carriage return that does not merely end a line.
    Return,
    /// A CSI sequence (`ESC [`, parameters, action), or another control with the same effect.
    Control { params: &'a [u8], action: u8 },
    /// Something with no effect on the text, such as a title or a link.
    Ignored,
}

/// Only a text token reaches past a newline, so a broken escape hides one line at most.
pub fn tokens(mut rest: &[u8]) -> impl Iterator<Item = Token<'_>> {
    iter::from_fn(move || {
        let (token, len) = match rest {
            [] => return None,
            [ESCAPE, b'[', body @ ..] => {
                let (params, end) =
                    body.split_at(leading(body, |byte| matches!(byte, 0x20..=0x3f)));
                match end {
                    &[action @ 0x40..=0x7e, ..] => {
                        (Token::Control { params, action }, params.len() + 3)
                    }
                    _ => (Token::Ignored, params.len() + 2),
                }
            }
            [ESCAPE, b']' | b'P' | b'X' | b'^' | b'_', body @ ..] => {
                (Token::Ignored, 2 + memchr3(BELL, ESCAPE, b'\n', body).unwrap_or(body.len()))
            }
            [ESCAPE, b'c', ..] => (Token::Control { params: b"2", action: b'J' }, 2),
            [ESCAPE, b'7', ..] => (Token::Control { params: b"", action: b's' }, 2),
            [ESCAPE, b'8', ..] => (Token::Control { params: b"", action: b'u' }, 2),
            [ESCAPE, b'M', ..] => (Token::Control { params: b"", action: b'A' }, 2),
            [ESCAPE, body @ ..] => {
                let middle = leading(body, |byte| matches!(byte, 0x20..=0x2f));
                let has_final = matches!(body.get(middle), Some(0x30..=0x7e));
                (Token::Ignored, 1 + middle + usize::from(has_final))
            }
            [BACKSPACE, ..] => (Token::Control { params: b"", action: b'D' }, 1),
            [b'\r', ..] => {
                let len = leading(rest, |byte| byte == b'\r');
                let ends_line = matches!(rest.get(len), None | Some(b'\n'));
                (if ends_line { Token::Ignored } else { Token::Return }, len)
            }
            _ => {
                let len = memchr3(ESCAPE, b'\r', BACKSPACE, rest).unwrap_or(rest.len());
                (Token::Text(&rest[..len]), len)
            }
        };
        rest = &rest[len..];
        Some(token)
    })
}

fn leading(bytes: &[u8], test: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| test(byte)).count()
}

pub struct Stripped<'a> {
    pub text: &'a [u8],
    /// The cursor was moved, so a terminal might show something other than `text`.
    pub redraws: bool,
}

/// The text tokens of `bytes`, joined in `scratch` if there are several.
pub fn strip<'a>(bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Stripped<'a> {
    scratch.clear();
    let mut redraws = false;
    for token in tokens(bytes) {
        match token {
            Token::Text(text) if text.len() == bytes.len() => return Stripped { text, redraws },
            Token::Text(text) => scratch.extend_from_slice(text),
            Token::Ignored
            | Token::Control { action: b'm' | b'h' | b'l', .. }
            | Token::Control { action: b'K', params: b"" | b"0" } => {}
            Token::Return | Token::Control { .. } => redraws = true,
        }
    }
    Stripped { text: scratch, redraws }
}

/// Valid UTF-8 with no control characters but newline and tab.
pub fn printable(bytes: &[u8]) -> Cow<'_, str> {
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    // This has no branches, so it compiles to vector instructions. C1 controls begin with 0xc2.
    let may_be_control =
        |b: u8| ((b < 0x20) & (b != b'\n') & (b != b'\t')) | (b == 0x7f) | (b == 0xc2);
    if bytes.iter().fold(0, |any, &byte| any | u8::from(may_be_control(byte))) == 0 {
        return text;
    }
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "").into()
}

/// One parameter of a control. An omitted one is zero.
pub fn number(param: &[u8]) -> usize {
    str::from_utf8(param).ok().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}
