//! The output, as lines or as a task's own screen, and the messages below it.

use ratatui_core::{
    layout::{Position, Rect},
    style::{Color, Modifier, Style, Stylize},
    text::Line,
};

use super::canvas::{Canvas, below};
use crate::{
    task::State,
    tui::{
        app::App,
        commands::Command,
        message::Message,
        wrap::{Break, wrap},
    },
};

const NO_TASKS: &str = "There are no tasks here yet.\n\n\
    `taskward init` drafts a tasks.toml, and `taskward ensure NAME -- COMMAND` starts a task \
    without one. Tasks appear here as they start.";

pub fn draw(canvas: &mut Canvas, app: &App) {
    let area = draw_messages(canvas, app);
    if let Some(screen) = app.pane.shown_screen() {
        return draw_screen(canvas, area, screen, app.has_keyboard_passed());
    }
    if app.pane.awaits_screen || !app.list.is_loaded {
        return;
    }
    let mut lines = app.pane.visible_lines(area.height);
    if lines.is_empty() && app.pane.has_caught_up() {
        let text = match app.list.chosen_task().map(|it| it.task.state) {
            None if app.list.warnings.is_empty() && app.list.tasks.is_empty() => NO_TASKS,
            Some(State::Declared) if !app.is_merged => "Not started; s starts it.",
            Some(_) => "No output.",
            None => "",
        };
        lines =
            Vec::from_iter(rows_of(&Message::plain(text), area.width).into_iter().map(Line::dim));
    }
    canvas.write_rows(area, lines);
}

/// Gives the area that is left for the output.
fn draw_messages(canvas: &mut Canvas, app: &App) -> Rect {
    let area = app.layout.output;
    let unreadable = app.pane.error().filter(|_| app.list.warnings.is_empty());
    let unreadable =
        unreadable.map(|error| Message::labelled("No new output: ".red().bold(), &error.message));
    let messages = app.list.warnings.iter().chain(&unreadable).chain(&app.messages);
    let (limit, mut rows) = (usize::from(area.height) * 2 / 3, Vec::new());
    // Where there is no room for all, the latest are shown.
    for message in messages.rev() {
        let mut own = rows_of(message, area.width);
        if own.len() + rows.len() > limit {
            if rows.is_empty() && limit > 0 {
                let cut = own.split_off(limit - 1).len();
                own.push(
                    format!("… and {cut} more rows, which a larger window shows").dim().into(),
                );
                rows = own;
            }
            break;
        }
        rows.splice(..0, own);
    }
    if rows.is_empty() {
        return area;
    }
    let rest = Rect { height: area.height - rows.len() as u16 - 1, ..area };
    let panel = below(area, rest.height);
    canvas.rule(panel);
    if !app.messages.is_empty() && !app.has_keyboard_passed() {
        canvas.write_right(
            Rect { width: panel.width.saturating_sub(1), ..panel },
            " Esc closes ".dim(),
        );
        canvas.button(panel, Command::Back);
    }
    canvas.write_rows(below(panel, 1), rows);
    rest
}

fn rows_of(message: &Message, width: u16) -> Vec<Line<'static>> {
    message.lines.iter().flat_map(|line| wrap(line, width, Break::BetweenWords)).collect()
}

/// Only the characters and their styles are taken over, so no escape sequence gets through.
fn draw_screen(canvas: &mut Canvas, area: Rect, screen: &vt100::Screen, has_keyboard: bool) {
    let (cursor_row, cursor_column) = screen.cursor_position();
    let offset = (cursor_row + 1).saturating_sub(area.height);
    canvas.placement.screen_offset = offset;
    for Position { x, y } in area.positions() {
        if let Some(cell) = screen.cell(y - area.y + offset, x - area.x)
            && !cell.is_wide_continuation()
        {
            let text = if cell.has_contents() { cell.contents() } else { " " };
            canvas.cells.set_stringn(x, y, text, (area.right() - x).into(), style_of(cell));
        }
    }
    if has_keyboard && !screen.hide_cursor() && !area.is_empty() {
        let x = area.x + cursor_column.min(area.width - 1);
        canvas.cursor = Some(Position::new(x, area.y + cursor_row - offset));
    }
}

fn style_of(cell: &vt100::Cell) -> Style {
    let colour = |colour| match colour {
        vt100::Color::Default => Color::Reset,
        vt100::Color::Idx(index) => Color::Indexed(index),
        vt100::Color::Rgb(red, green, blue) => Color::Rgb(red, green, blue),
    };
    let mut modifiers = Modifier::empty();
    modifiers.set(Modifier::BOLD, cell.bold());
    modifiers.set(Modifier::DIM, cell.dim());
    modifiers.set(Modifier::ITALIC, cell.italic());
    modifiers.set(Modifier::UNDERLINED, cell.underline());
    modifiers.set(Modifier::REVERSED, cell.inverse());
    Style::new().fg(colour(cell.fgcolor())).bg(colour(cell.bgcolor())).add_modifier(modifiers)
}
