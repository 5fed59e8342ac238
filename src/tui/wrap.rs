//! Fitting styled text to a width.

use std::ops::Range;

use ratatui_core::{
    buffer::CellWidth,
    style::{Modifier, Style},
    text::{Line, Span, StyledGrapheme},
};

const TAB_WIDTH: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Break {
    /// As a terminal does.
    AtEdge,
    BetweenWords,
}

/// At least one row. Control characters are left out.
pub fn wrap(line: &Line, width: u16, at: Break) -> Vec<Line<'static>> {
    let graphemes: Vec<_> = line.styled_graphemes(Style::new()).collect();
    let (mut rows, mut rest) = (Vec::new(), &graphemes[..]);
    loop {
        // A character that is wider than the row still takes one, or this would never end.
        let mut length = fitting(rest, width).max(1).min(rest.len());
        let mut next = length;
        if at == Break::BetweenWords
            && length < rest.len()
            && let Some(space) = rest[..=length].iter().rposition(StyledGrapheme::is_whitespace)
        {
            (length, next) = (space, space + 1);
        }
        rows.push(join(&rest[..length]));
        rest = &rest[next..];
        if rest.is_empty() {
            return rows;
        }
    }
}

/// Ends in `…` if it had to be cut. Control characters are left out.
pub fn truncate(line: &Line, width: u16) -> Line<'static> {
    let mut graphemes: Vec<_> = line.styled_graphemes(Style::new()).collect();
    if fitting(&graphemes, width) < graphemes.len() {
        let kept = fitting(&graphemes, width.saturating_sub(1));
        graphemes[kept].symbol = "…";
        graphemes.truncate(kept + usize::from(width > 0));
    }
    join(&graphemes)
}

pub fn expand_tabs(line: &mut Line) {
    if !line.iter().any(|span| span.content.contains('\t')) {
        return;
    }
    let mut column = 0;
    for span in line.iter_mut() {
        let mut text = String::new();
        for (index, part) in span.content.split('\t').enumerate() {
            let spaces = if index == 0 { 0 } else { TAB_WIDTH - column % TAB_WIDTH };
            text.extend([&" ".repeat(spaces), part]);
            column += spaces + Span::raw(part).width();
        }
        span.content = text.into();
    }
}

/// Adds `emphasis` to these byte ranges of the line's text, which must be in order.
pub fn emphasise(line: &Line, ranges: &[Range<usize>], emphasis: Modifier) -> Line<'static> {
    let (mut offset, mut ranges) = (0, ranges.iter().peekable());
    let mut graphemes: Vec<_> = line.styled_graphemes(Style::new()).collect();
    for grapheme in &mut graphemes {
        while ranges.next_if(|range| range.end <= offset).is_some() {}
        offset += grapheme.symbol.len();
        if ranges.peek().is_some_and(|range| range.start < offset) {
            grapheme.style = Style::new().add_modifier(emphasis);
        }
    }
    join(&graphemes)
}

/// How many of the first graphemes fit in `width`.
fn fitting(graphemes: &[StyledGrapheme], width: u16) -> usize {
    let mut left = Some(width);
    let fits = |grapheme: &&StyledGrapheme| {
        left = left.and_then(|left| left.checked_sub(grapheme.symbol.cell_width()));
        left.is_some()
    };
    graphemes.iter().take_while(fits).count()
}

fn join(graphemes: &[StyledGrapheme]) -> Line<'static> {
    let span = |run: &[StyledGrapheme]| {
        Span::styled(String::from_iter(run.iter().map(|it| it.symbol)), run[0].style)
    };
    graphemes.chunk_by(|a, b| a.style == b.style).map(span).collect()
}
