//! The two boxes that cover the screen: all keys, and the question before `up --tui` quits.

use ratatui_core::{
    layout::{Margin, Rect},
    style::Stylize,
    text::Line,
};

use super::{
    canvas::{Canvas, after},
    footer::key_line,
};
use crate::{
    text::some_of,
    tui::{
        app::{App, Mode},
        commands::HELP,
        wrap::{Break, wrap},
    },
};

const MAX_WIDTH: u16 = 66;

pub fn draw(canvas: &mut Canvas, app: &App) {
    match (&app.mode, &app.up) {
        (Mode::Help, up) => {
            let mut lines =
                Vec::from_iter(HELP.map(|(keys, what)| key_line(&format!("{keys:10}"), what)));
            let quit = if up.is_some() {
                "Quit, and stop what this started"
            } else {
                "Quit; the tasks go on"
            };
            lines.push(key_line(&format!("{:10}", "q  Ctrl-C"), quit));
            draw_box(canvas, "Keys", &lines);
        }
        (Mode::ConfirmQuit(doomed), _) => draw_box(canvas, "Quit?", &question(doomed)),
        _ => {}
    }
}

fn question(doomed: &[String]) -> Vec<Line<'static>> {
    let names =
        if doomed.is_empty() { "nothing, at present".into() } else { some_of(doomed.iter()) };
    let effect = format!("Quitting stops what this `up` started: {names}.");
    vec![
        effect.into(),
        Line::default(),
        key_line("q  ", "Stop and quit"),
        key_line("d  ", "Quit, and leave all running"),
        key_line("Esc", "Stay"),
    ]
}

fn draw_box(canvas: &mut Canvas, title: &str, lines: &[Line]) {
    let screen = canvas.cells.area;
    let width = screen.width.clamp(4, MAX_WIDTH);
    let rows = Vec::from_iter(lines.iter().flat_map(|it| wrap(it, width - 4, Break::BetweenWords)));
    let height = screen.height.clamp(2, rows.len() as u16 + 2);
    let (x, y) = (screen.width.saturating_sub(width) / 2, screen.height.saturating_sub(height) / 2);
    let area = Rect::new(x, y, width, height);
    for position in area.intersection(screen).positions() {
        canvas.cells[position].reset();
    }
    let edge = |left, middle: &str, right| {
        Line::from(format!("{left}{}{right}", middle.repeat((width - 2).into())))
    };
    let sides = vec![edge('│', " ", '│'); (height - 2).into()];
    canvas.write_rows(area, [vec![edge('╭', "─", '╮')], sides, vec![edge('╰', "─", '╯')]].concat());
    canvas.write(after(area, 2), format!(" {title} ").bold());
    canvas.write_rows(area.inner(Margin::new(2, 1)), rows);
    canvas.placement.buttons.clear();
}
