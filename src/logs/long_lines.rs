//! Cuts lines that are too long to keep or to show. A marker takes the place of their middle.

use std::mem;

use memchr::memmem;
use regex::Regex;

use super::escapes::strip_escapes;

/// How much of each end of a raw line is kept.
const END_BYTES: usize = 16 * 1024;
/// How much is kept of a match in the middle, and around it.
const EXCERPT_BYTES: usize = 1024;
/// The ways in which a progress bar returns to the start of its line.
const RETURNS: [&[u8]; 3] = [b"\r", b"\x1b[G", b"\x1b[1G"];

/// Gathers a raw line of any length in bounded memory.
#[derive(Clone)]
pub struct LineBuffer<'a> {
    /// The line's head, followed by its latest bytes.
    bytes: Vec<u8>,
    len: u64,
    pattern: Option<&'a Regex>,
    /// The text around a match of `pattern` in the dropped middle.
    found: Option<String>,
}

impl<'a> LineBuffer<'a> {
    pub fn new(pattern: Option<&'a Regex>) -> Self {
        Self { bytes: Vec::new(), len: 0, pattern, found: None }
    }

    /// The length of the whole line so far.
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > 8 * END_BYTES {
            self.drop_middle();
        }
    }

    /// Moves the line to `line` and empties the buffer. Returns its whole length if it was cut.
    pub fn take(&mut self, line: &mut Vec<u8>) -> Option<u64> {
        let cut_from = if self.len > 2 * END_BYTES as u64 { self.join_ends() } else { None };
        mem::swap(line, &mut self.bytes);
        self.bytes.clear();
        self.len = 0;
        cut_from
    }

    fn drop_middle(&mut self) {
        if let (Some(pattern), None) = (self.pattern, &self.found) {
            let is_whole = self.len == self.bytes.len() as u64;
            let text = strip_escapes(&self.bytes[if is_whole { 0 } else { END_BYTES }..]);
            let found =
                pattern.find(&text).map(|found| around(&text, found.start(), EXCERPT_BYTES));
            self.found = found.map(str::to_owned);
        }
        self.bytes.drain(END_BYTES..self.bytes.len() - END_BYTES);
    }

    fn join_ends(&mut self) -> Option<u64> {
        self.drop_middle();
        let found = self.found.take();
        let (head, tail) = self.bytes.split_at(END_BYTES);
        let first_return = |part: &[u8]| {
            RETURNS.iter().filter_map(|way| memmem::find(part.trim_ascii_end(), way)).min()
        };
        if let (Some(_), Some(redraw)) = (first_return(head), first_return(tail)) {
            // The line is a progress bar, so the dropped part was drawn over and needs no marker.
            self.bytes.drain(END_BYTES..END_BYTES + redraw);
            return None;
        }
        let is_continuation = |position: &usize| self.bytes[*position] & 0xc0 == 0x80;
        let head_end = (END_BYTES - 4..END_BYTES)
            .rfind(|position| !is_continuation(position))
            .unwrap_or(END_BYTES);
        let tail_start = (END_BYTES..END_BYTES + 4)
            .find(|position| !is_continuation(position))
            .unwrap_or(END_BYTES);
        // The reset ends any escape sequence that the cut has left open.
        let excerpt = found.map(|found| found + "…").unwrap_or_default();
        let separator = format!("\x1b[m{}{excerpt}", marker(self.len));
        self.bytes.splice(head_end..tail_start, separator.bytes());
        Some(self.len)
    }
}

/// `text` in at most `room` bytes: its two ends, or what surrounds a match of `pattern`.
pub fn shorten(text: &str, room: usize, cut_from: Option<u64>, pattern: Option<&Regex>) -> String {
    if text.len() <= room {
        return text.to_owned();
    }
    let head = |len: usize| &text[..text.floor_char_boundary(len)];
    let marker = marker(cut_from.unwrap_or(text.len() as u64));
    let Some(kept) = room.checked_sub(2 * marker.len()).map(|spare| spare + marker.len()) else {
        return room
            .checked_sub('…'.len_utf8())
            .map_or_else(String::new, |n| format!("{}…", head(n)));
    };
    let tail_start = text.ceil_char_boundary(text.len() - kept / 2);
    match pattern.and_then(|pattern| pattern.find(text)) {
        Some(found) if found.end() > kept / 2 && found.start() < tail_start => {
            let excerpt = around(text, found.start(), kept - 2 * '…'.len_utf8());
            format!("…{excerpt}{marker}")
        }
        _ => format!("{}{marker}{}", head(kept / 2), &text[tail_start..]),
    }
}

/// At most `len` bytes of `text`, from a little before `position`.
fn around(text: &str, position: usize, len: usize) -> &str {
    let start = text.ceil_char_boundary(position.saturating_sub(len / 3));
    &text[start..text.floor_char_boundary(start + len)]
}

fn marker(whole_len: u64) -> String {
    format!("…[cut: line of {whole_len} bytes]…")
}
