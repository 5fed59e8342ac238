//! The two rows above the output, and the line below them that says what the output shows.

use ratatui_core::{
    layout::Rect,
    style::Stylize,
    text::{Line, Span},
};

use super::canvas::{Canvas, after, below};
use crate::{
    api::BoardTask,
    text::count,
    tui::{
        app::{App, Mode},
        commands::Command,
        words,
    },
};

pub fn draw(canvas: &mut Canvas, app: &App) {
    let (area, rule) = (app.layout.header, app.layout.rule);
    match (app.list.chosen_task(), app.list.chosen()) {
        _ if app.is_merged => {
            let keys =
                app.list.chosen().map(|it| format!("Keys act on {}; m shows it alone.", it.name));
            canvas.write_rows(
                area,
                ["All output".bold().into(), keys.unwrap_or_default().dim().into()],
            );
        }
        (Some(listed), _) => {
            draw_headline(canvas, area, listed);
            canvas.write(below(area, 1), explanation(listed));
            canvas.button(below(area, 1), Command::Details);
        }
        (None, Some(target)) => {
            canvas.write_rows(
                area,
                [target.name.as_str().bold().into(), "Not in the list now.".dim().into()],
            );
        }
        (None, None) => {}
    }
    canvas.rule(rule);
    if app.layout.list.width > 0 {
        canvas.write(after(rule, app.layout.list.width), "┼".dim());
    }
    let mut rest = Rect { x: area.x, width: area.width.saturating_sub(1), ..rule };
    for tag in tags(app) {
        rest = canvas.write_right(rest, Span::styled(format!(" {} ", tag.content), tag.style));
    }
}

fn draw_headline(canvas: &mut Canvas, area: Rect, BoardTask { task, .. }: &BoardTask) {
    let mut parts = vec![task.name.as_str().bold(), "  ".into(), words::state(task.state)];
    parts.extend(task.host.as_ref().map(|host| format!(" on {host}").into()));
    parts.extend(words::exit(task).map(|exit| format!("  {exit}").into()));
    parts.extend(task.stale.then(|| "  stale".yellow()));
    let restarts =
        task.restarts.filter(|&it| it > 0).map(|it| count(it as usize, "restart", "restarts"));
    parts.extend(restarts.map(|text| format!("  {text}").yellow()));
    let mut rest = after(area, canvas.write(area, parts).width + 2);
    for (index, url) in words::urls(task).into_iter().enumerate() {
        let used = canvas.write(rest, url.as_str().cyan().underlined());
        canvas.button(used, Command::Open(index));
        rest = after(rest, used.width + 2);
    }
}

/// The first of: a problem, anything else that needs explaining, and its command.
fn explanation(
    BoardTask { task, problems, staleness, unmeasured, .. }: &BoardTask,
) -> Line<'static> {
    if let Some(first) = problems.first() {
        let mark =
            if problems.len() > 1 { format!("! 1 of {}: ", problems.len()) } else { "! ".into() };
        let mut line = words::problem(first);
        line.spans.insert(0, mark.red().bold());
        return line;
    }
    let awaited = task.waiting_for.as_ref().map(|what| format!("waiting for {what}"));
    let stale = staleness.as_ref().map(|why| format!("stale: {why}"));
    match task.reason.clone().or(awaited).or(stale).or_else(|| unmeasured.clone()) {
        Some(text) => words::one_line(&text).into(),
        None => format!("$ {}", words::one_line(&task.command)).dim().into(),
    }
}

/// From right to left.
fn tags(app: &App) -> Vec<Span<'static>> {
    let (scrollback, mut tags) = (&app.pane.scrollback, Vec::new());
    if matches!(app.mode, Mode::TypeKeys(_) | Mode::TypeLine(..)) {
        tags.push("typing".cyan().reversed());
    }
    if !scrollback.is_following() {
        tags.push(match scrollback.lines_below() {
            0 => "paused".reversed(),
            lines if scrollback.has_room() => format!("paused, {lines} below").reversed(),
            lines => format!("paused, over {lines} below").reversed(),
        });
    }
    if let Some(search) = &scrollback.search {
        tags.push(match search.failed_in {
            Some(lines) => format!("no match in {}", count(lines, "line", "lines")).red(),
            None => format!("/{}", search.text).into(),
        });
    }
    let action = app.list.chosen().and_then(|target| app.actions.under_way(target));
    tags.extend(action.map(|action| action.progress().yellow()));
    tags
}
