//! Splits output at its escape sequences. vt100 does not tell at which byte a sequence ends, and the
//! log has to know where the alternate screen begins.

use std::iter;

use memchr::memchr;

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
/// A longer sequence is no query and switches no screen, so its end is not waited for.
const LONGEST_SEQUENCE: usize = 256;

#[derive(Debug, Clone, Copy)]
pub enum Piece<'a> {
    Text(&'a [u8]),
    Sequence(&'a [u8]),
    /// The output ends in the middle of this sequence.
    Unfinished(&'a [u8]),
}

pub fn pieces(mut rest: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    iter::from_fn(move || {
        let piece = match rest {
            [] => return None,
            [ESCAPE, ..] => match sequence_length(&rest[..rest.len().min(LONGEST_SEQUENCE)]) {
                Some(length) => Piece::Sequence(&rest[..length]),
                None if rest.len() < LONGEST_SEQUENCE => Piece::Unfinished(rest),
                None => Piece::Text(&rest[..LONGEST_SEQUENCE]),
            },
            _ => Piece::Text(&rest[..memchr(ESCAPE, rest).unwrap_or(rest.len())]),
        };
        rest = &rest[piece.bytes().len()..];
        Some(piece)
    })
}

/// The length of `output` without a last sequence or character that is cut off.
pub fn whole_length(output: &[u8]) -> usize {
    let cut_off = match pieces(output).last() {
        Some(Piece::Unfinished(sequence)) => sequence.len(),
        Some(Piece::Text(text)) => {
            let is_cut_off = |bytes: &[u8]| {
                str::from_utf8(bytes)
                    .is_err_and(|it| it.valid_up_to() == 0 && it.error_len().is_none())
            };
            (1..=text.len().min(3)).find(|n| is_cut_off(&text[text.len() - n..])).unwrap_or(0)
        }
        _ => 0,
    };
    output.len() - cut_off
}

/// A byte that cannot be part of the sequence ends it too.
fn sequence_length(bytes: &[u8]) -> Option<usize> {
    let after = |start: usize, last_inner: u8| {
        let end = start + bytes[start..].iter().position(|b| !(0x20..=last_inner).contains(b))?;
        Some(end + usize::from((0x30..=0x7e).contains(&bytes[end])))
    };
    match bytes.get(1)? {
        b'[' => after(2, 0x3f),
        b']' | b'P' | b'_' => {
            let end = 2 + bytes[2..].iter().position(|&byte| byte < 0x20)?;
            Some(match bytes[end] {
                BELL => end + 1,
                ESCAPE if *bytes.get(end + 1)? == b'\\' => end + 2,
                _ => end,
            })
        }
        _ => after(1, 0x2f),
    }
}

impl<'a> Piece<'a> {
    pub fn bytes(self) -> &'a [u8] {
        let (Self::Text(bytes) | Self::Sequence(bytes) | Self::Unfinished(bytes)) = self;
        bytes
    }

    /// For the sequences that vt100 lacks, others that have the same effect.
    pub fn for_vt100(self) -> &'a [u8] {
        match self.bytes() {
            b"\x1b[s" => b"\x1b7",
            b"\x1b[u" => b"\x1b8",
            b"\x1bD" => b"\n",
            b"\x1bE" => b"\r\n",
            b"\x1b[?1047h" => b"\x1b[?1049h",
            b"\x1b[?1047l" => b"\x1b[?1049l",
            bytes => bytes,
        }
    }

    /// Whether it leaves the alternate screen, if that is in use, or else enters it.
    pub fn switches_screen(self, is_full_screen: bool) -> bool {
        let action = if is_full_screen { b'l' } else { b'h' };
        match self.for_vt100() {
            b"\x1bc" => is_full_screen,
            [ESCAPE, b'[', b'?', modes @ .., last] if *last == action => {
                modes.split(|&byte| byte == b';').any(|mode| matches!(mode, b"47" | b"1049"))
            }
            _ => false,
        }
    }

    pub fn sets_scrolling_region(self) -> bool {
        let is_number = |byte: &u8| byte.is_ascii_digit() || *byte == b';';
        matches!(self.bytes(), [ESCAPE, b'[', rows @ .., b'r'] if rows.iter().all(is_number))
    }
}
