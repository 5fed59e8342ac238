//! Shows earlier output on a terminal that is narrower than the one it was written for.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Emulator, MAX_COLUMNS, Size};

static REDRAW: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)\x1b\[[0-9]*[AFG]|\r[^\r\n]").ok());
static CURSOR_UP: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\x1b\[([0-9]*)[AF]").ok());
/// With this begins a repaint, which is made for the present size.
const REPAINT: &[u8] = b"\x1b[H\x1b[J";

/// Output that shows at `size` what `output` left on a wide terminal. A redraw that is replayed on
/// a narrow one misses the rows that have wrapped, so that they pile up.
///
/// `None` if `output` can be replayed as it is.
pub fn refit(output: &[u8], size: Size) -> Option<Vec<u8>> {
    if !REDRAW.as_ref()?.is_match(output) || memchr::memmem::find(output, REPAINT).is_some() {
        return None;
    }
    let mut wide = Emulator::new(Size::new(size.rows.get(), MAX_COLUMNS)?);
    wide.process(output);
    if wide.is_full_screen() {
        return None;
    }
    let (screen, columns) = (wide.screen(), size.columns.get());
    let (row, column) = screen.cursor_position();
    let row = usize::from(row);
    let used = screen.rows(0, MAX_COLUMNS).enumerate().filter(|(_, text)| !text.is_empty());
    let last = used.last().map_or(row, |(index, _)| index.max(row));
    // The rows that the program will draw over are cut, so that each still takes one row.
    let first_cut = row.saturating_sub(redrawn_rows(output)?);
    let whole = screen.rows_formatted(0, MAX_COLUMNS).take(first_cut);
    let cut = screen.rows_formatted(0, columns).take(last + 1).skip(first_cut);
    let rows: Vec<Vec<u8>> = whole.chain(cut).map(Vec::from).collect();
    let mut refitted = rows.join(&b"\x1b[m\r\n"[..]);
    refitted.extend(b"\x1b[A".repeat(last - row));
    refitted.extend(format!("\x1b[{}G", column + 1).bytes());
    refitted.extend(screen.attributes_formatted().bytes());
    refitted.extend(screen.input_mode_formatted().bytes());
    if screen.hide_cursor() {
        refitted.extend(b"\x1b[?25l");
    }
    refitted.extend(&wide.unfinished);
    Some(refitted)
}

/// How many rows above the cursor belong to a drawing that nothing has been printed below.
fn redrawn_rows(output: &[u8]) -> Option<usize> {
    let cursor_up = CURSOR_UP.as_ref()?;
    let mut lines = output.rsplit(|&byte| byte == b'\n').enumerate();
    let Some((below, line)) = lines.find(|(_, line)| cursor_up.is_match(line)) else {
        return Some(0);
    };
    let count = |digits: &[u8]| String::from_utf8_lossy(digits).parse::<u16>().unwrap_or(1);
    let up: usize = cursor_up.captures_iter(line).map(|it| usize::from(count(&it[1]))).sum();
    Some(if below <= up { up } else { 0 })
}
