//! The last row: the main keys, or the text that is being typed.

use ratatui_core::{
    layout::{Position, Rect},
    style::Stylize,
    text::Line,
};

use super::canvas::{Canvas, after};
use crate::tui::{
    app::{App, Mode},
    commands::{FULL_WIDTH_KEYS, Key, LAST_KEYS, MAIN_KEYS, PAUSED_KEYS, SEARCH_KEYS},
    words,
    wrap::{Break, wrap},
};

pub fn draw(canvas: &mut Canvas, app: &App) {
    let area = after(app.layout.footer, 1);
    let name = app.list.chosen().map_or("", |target| &target.name);
    match &app.mode {
        Mode::Search(text) => {
            let area = canvas.write_right(area, key_line("Esc", "cancel "));
            draw_field(canvas, area, "/", text);
        }
        Mode::TypeLine(_, text) => {
            let area = canvas.write_right(area, key_line("Esc", "back "));
            draw_field(canvas, area, &format!("{name}> "), text);
        }
        Mode::TypeKeys(_) | Mode::AboutToType => {
            let mut line = key_line("Ctrl-]", "back");
            line.push_span(match app.list.chosen_task() {
                Some(listed) if listed.task.alive => format!("  All other keys go to {name}."),
                _ => format!("  {name} is not running, so other keys do nothing."),
            });
            canvas.write(area, line);
        }
        Mode::Commands | Mode::Help | Mode::ConfirmQuit(_) => draw_keys(canvas, area, app),
    }
}

/// The main keys keep their places whatever a task does, so that a second click is the same as the
/// first.
fn draw_keys(canvas: &mut Canvas, area: Rect, app: &App) {
    let scrollback = &app.pane.scrollback;
    let keys: &[Key] = if scrollback.search.is_some() {
        &SEARCH_KEYS
    } else if app.is_full_width {
        &FULL_WIDTH_KEYS
    } else if scrollback.is_following() {
        &MAIN_KEYS
    } else {
        &PAUSED_KEYS
    };
    let last_width: u16 =
        LAST_KEYS.iter().map(|(key, what, _)| key_line(key, what).width() as u16 + 2).sum();
    let width = area.width.saturating_sub(last_width);
    draw_buttons(canvas, Rect { width, ..area }, keys);
    draw_buttons(canvas, after(area, width + 2), &LAST_KEYS);
}

fn draw_buttons(canvas: &mut Canvas, mut area: Rect, keys: &[Key]) {
    for (key, what, command) in keys {
        let line = key_line(key, what);
        if line.width() > area.width.into() {
            return;
        }
        let used = canvas.write(area, line);
        canvas.button(used, *command);
        area = after(area, used.width + 2);
    }
}

pub fn key_line(key: &str, what: &str) -> Line<'static> {
    vec![key.to_owned().cyan().bold(), format!(" {what}").into()].into()
}

/// Of a long text, the end is shown.
fn draw_field(canvas: &mut Canvas, area: Rect, prompt: &str, text: &str) {
    let area = after(area, canvas.write(area, prompt.cyan().bold()).width);
    let rows = wrap(&words::one_line(text).into(), area.width.saturating_sub(1), Break::AtEdge);
    let used = canvas.write(area, rows.last().cloned().unwrap_or_default());
    canvas.cursor = Some(Position::new(used.right(), area.y));
}
