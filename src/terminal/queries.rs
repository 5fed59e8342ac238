//! The questions that programs ask a terminal, and its answers.

use super::sequences::{Piece, pieces};

/// `None` if `sequence` is no query. The answer is empty for a feature that the emulator lacks, as on
/// a real terminal: programs then go by the answer to `CSI c`, which they send last.
pub fn answer(sequence: &[u8], screen: &vt100::Screen) -> Option<String> {
    let (rows, columns) = screen.size();
    let (row, column) = screen.cursor_position();
    // After the last cell of a row, vt100 has the cursor beyond the edge.
    let (row, column) = (row + 1, columns.get().min(column + 1));
    Some(match Query::of(sequence)? {
        Query::Cursor { prefix } => format!("\x1b[{prefix}{row};{column}R"),
        Query::Size => format!("\x1b[8;{rows};{columns}t"),
        Query::Fixed(answer) => answer.into(),
        Query::Unsupported => String::new(),
    })
}

/// Output for a second terminal, which would otherwise type an answer of its own.
pub fn without_queries(output: &[u8]) -> Vec<u8> {
    let others = pieces(output).map(Piece::bytes).filter(|bytes| Query::of(bytes).is_none());
    others.collect::<Vec<_>>().concat()
}

enum Query {
    Cursor { prefix: &'static str },
    Size,
    Fixed(&'static str),
    Unsupported,
}

impl Query {
    fn of(sequence: &[u8]) -> Option<Self> {
        let body = sequence.strip_prefix(b"\x1b")?;
        let body = body.strip_suffix(b"\x07").or(body.strip_suffix(b"\x1b\\")).unwrap_or(body);
        Some(match body {
            b"[6n" => Self::Cursor { prefix: "" },
            b"[?6n" => Self::Cursor { prefix: "?" },
            b"[18t" => Self::Size,
            // Its status, its kind and its version: a VT220 with colours that works.
            b"[5n" => Self::Fixed("\x1b[0n"),
            b"[c" | b"[0c" => Self::Fixed("\x1b[?62;22c"),
            b"[>c" | b"[>0c" => Self::Fixed("\x1b[>1;10;0c"),
            // Its colours: white on black.
            b"]10;?" => Self::Fixed("\x1b]10;rgb:ffff/ffff/ffff\x1b\\"),
            b"]11;?" => Self::Fixed("\x1b]11;rgb:0000/0000/0000\x1b\\"),
            b"[?u" | b"[>q" | b"[>0q" | [b'[', b'1', b'4'..=b'9', b't'] => Self::Unsupported,
            [b'[', .., b'$', b'p'] | [b'[', b'?', .., b'n'] => Self::Unsupported,
            [b']', b'4' | b'1' | b'5', .., b';', b'?'] | [b'P', b'+' | b'$', b'q', ..] => {
                Self::Unsupported
            }
            _ => return None,
        })
    }
}
