//! The tasks at the side, under the name of their project.

use ratatui_core::{
    layout::{Margin, Rect},
    style::Stylize,
    text::{Line, Span},
};

use super::canvas::{Canvas, after, below};
use crate::{
    api::{BoardTask, Task},
    supervisor::Projects,
    text::count,
    tui::{app::App, commands::Command, words},
};

/// The numbers are places in the list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Row {
    Heading(usize),
    Name(usize),
    Detail(usize),
}

pub fn draw(canvas: &mut Canvas, app: &App) {
    let area = app.layout.list;
    if area.width == 0 {
        return;
    }
    for y in 0..area.bottom() {
        canvas.write(Rect::new(area.right(), y, 1, 1), "│".dim());
    }
    draw_title(canvas, app);
    let (rows, height, chosen) = (rows(app), usize::from(area.height), app.list.chosen_index());
    // The list moves only as far as it must, so that a second click hits the same task.
    let mut offset = canvas.placement.list_offset.min(rows.len().saturating_sub(height));
    if let Some(name) = rows.iter().position(|row| Some(*row) == chosen.map(Row::Name)) {
        offset = offset
            .min(name.saturating_sub(1))
            .max((name + 2).min(rows.len()).saturating_sub(height));
    }
    canvas.placement.list_offset = offset;
    for (place, &row) in area.rows().zip(&rows[offset..]) {
        let (Row::Heading(index) | Row::Name(index) | Row::Detail(index)) = row;
        let (listed, is_chosen) = (&app.list.tasks[index], Some(index) == chosen);
        let inner = place.inner(Margin::new(1, 0));
        match row {
            Row::Heading(_) => {
                canvas.write(inner, listed.heading.as_str().bold().underlined());
                continue;
            }
            Row::Name(_) => draw_name(canvas, inner, &listed.board, is_chosen),
            Row::Detail(_) => draw_detail(canvas, after(inner, 2), &listed.board),
        }
        if is_chosen {
            canvas.write(place, "▌".cyan());
        }
        canvas.button(place, Command::Choose(index));
    }
    if offset > 0 {
        canvas.write(Rect::new(area.right(), area.y, 1, 1), "↑");
    }
    if offset + height < rows.len() {
        canvas.write(Rect::new(area.right(), area.bottom() - 1, 1, 1), "↓");
    }
}

fn rows(app: &App) -> Vec<Row> {
    let tasks = &app.list.tasks;
    let has_headings = app.list.projects == Projects::All
        || tasks.iter().any(|it| it.target.project != tasks[0].target.project);
    let mut rows = Vec::new();
    for (index, listed) in tasks.iter().enumerate() {
        if has_headings && (index == 0 || tasks[index - 1].target.project != listed.target.project)
        {
            rows.push(Row::Heading(index));
        }
        rows.extend([Row::Name(index), Row::Detail(index)]);
    }
    rows
}

fn draw_title(canvas: &mut Canvas, app: &App) {
    let (area, list) = (after(app.layout.title, 1), &app.list);
    let title = if list.projects == Projects::All { "All projects" } else { &list.title };
    canvas.write(area, title.bold());
    if list.is_loaded {
        let alive = list.tasks.iter().filter(|it| it.board.task.alive).count();
        let tasks = count(list.tasks.len(), "task", "tasks");
        canvas.write(below(area, 1), format!("{tasks}, {alive} alive").dim());
    }
}

fn draw_name(canvas: &mut Canvas, area: Rect, listed: &BoardTask, is_chosen: bool) {
    let task = &listed.task;
    let uptime = format!(" {:>3}", words::uptime(task).unwrap_or_default()).dim();
    let mut area = canvas.write_right(area, vec![words::state(task.state), uptime]);
    if !listed.problems.is_empty() {
        area = canvas.write_right(area, " ! ".red().bold().reversed());
    }
    let name = if is_chosen { task.name.as_str().bold() } else { task.name.as_str().into() };
    let host = task.host.as_ref().map(|host| format!(" @{host}").dim());
    let parts = [words::state_mark(task.state), " ".into(), name];
    canvas.write(area, Line::from_iter(parts.into_iter().chain(host)));
}

fn draw_detail(canvas: &mut Canvas, area: Rect, listed: &BoardTask) {
    let usage = listed.usage.map(words::usage);
    let area = canvas.write_right(area, usage.unwrap_or_default().dim());
    canvas.write(area, detail(&listed.task, area.width));
}

fn detail(task: &Task, width: u16) -> Span<'static> {
    if let Some(url) = &task.url {
        let address = url.strip_prefix("http://").unwrap_or(url).trim_end_matches('/');
        // Where there is room for only a part, the port says the most.
        let start = address.rfind(':').filter(|_| address.len() > width.into()).unwrap_or(0);
        return address[start..].to_owned().cyan();
    }
    let port = task.ports.first().map(|port| format!("port {port}"));
    let about = || words::one_line(task.description.as_ref().unwrap_or(&task.command));
    port.or_else(|| words::exit(task)).unwrap_or_else(about).dim()
}
