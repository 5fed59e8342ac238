//! A frame while it is being drawn. Whatever does not fit is cut, at any size of the screen.

use ratatui_core::{
    buffer::Buffer,
    layout::{Position, Rect},
    style::{Style, Stylize},
    text::Line,
};

use crate::tui::{commands::Command, layout::Placement, wrap::truncate};

pub struct Canvas {
    pub cells: Buffer,
    pub cursor: Option<Position>,
    pub placement: Placement,
}

impl Canvas {
    /// Writes in the first row of `area`, and gives the part of it that was used.
    pub fn write<'a>(&mut self, area: Rect, line: impl Into<Line<'a>>) -> Rect {
        let area = area.intersection(self.cells.area);
        if area.is_empty() {
            return Rect { width: 0, ..area };
        }
        // The reset keeps the style of what was there before from showing through.
        let line = truncate(&line.into(), area.width).style(Style::reset());
        let (end, _) = self.cells.set_line(area.x, area.y, &line, area.width);
        Rect { width: end - area.x, height: 1, ..area }
    }

    /// Writes at the right end of the first row of `area`, and gives what is left before that.
    pub fn write_right<'a>(&mut self, area: Rect, line: impl Into<Line<'a>>) -> Rect {
        let line = line.into();
        let Ok(width @ 1..) = u16::try_from(line.width().min(area.width.into())) else {
            return area;
        };
        self.write(Rect { x: area.right() - width, width, ..area }, line);
        Rect { width: (area.width - width).saturating_sub(1), ..area }
    }

    pub fn write_rows<'a>(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
        for (row, line) in area.rows().zip(lines) {
            self.write(row, line);
        }
    }

    pub fn rule(&mut self, row: Rect) {
        self.write(row, "─".repeat(row.width.into()).dim());
    }

    pub fn button(&mut self, area: Rect, command: Command) {
        self.placement.buttons.push((area, command));
    }
}

/// `area` without its first `columns`.
pub fn after(area: Rect, columns: u16) -> Rect {
    let columns = columns.min(area.width);
    Rect { x: area.x + columns, width: area.width - columns, ..area }
}

/// `area` without its first `rows`.
pub fn below(area: Rect, rows: u16) -> Rect {
    let rows = rows.min(area.height);
    Rect { y: area.y + rows, height: area.height - rows, ..area }
}
