//! The facts of a task as short text. Colours are those of the terminal's own palette, which suit
//! its theme, and no fact is told by colour alone.

use ratatui_core::{
    style::{Style, Stylize},
    text::{Line, Span},
};

use crate::{
    api::{Problem, Task, Usage},
    task::{State, Timestamp},
};

pub fn state_style(state: State) -> Style {
    let style = Style::new();
    match state {
        State::Ready | State::Running | State::Completed => style.green(),
        State::Queued | State::Starting | State::Backoff | State::Stopping => style.yellow(),
        State::Unhealthy | State::Failed | State::TimedOut | State::Lost => style.red(),
        State::Declared | State::Stopped | State::Unknown => style.dim(),
    }
}

pub fn state(state: State) -> Span<'static> {
    Span::styled(state.as_str(), state_style(state))
}

pub fn state_mark(state: State) -> Span<'static> {
    let mark = match state {
        State::Completed => "✓",
        State::Failed | State::TimedOut | State::Lost => "✗",
        state if state.is_alive() => "●",
        _ => "○",
    };
    Span::styled(mark, state_style(state))
}

pub fn exit(task: &Task) -> Option<String> {
    task.exit_code.map(|code| format!("exit code {code}")).or_else(|| task.signal.clone())
}

/// Without seconds, which would keep the screen from ever being still.
pub fn uptime(task: &Task) -> Option<String> {
    let started: Timestamp = task.started_at.clone().filter(|_| task.alive)?.try_into().ok()?;
    Some(match Timestamp::now().since(started).as_secs() / 60 {
        0 => "<1m".into(),
        minutes @ ..60 => format!("{minutes}m"),
        minutes @ ..2880 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    })
}

/// Such as `12% 340M`.
pub fn usage(Usage { cpu_percent, memory_bytes }: Usage) -> String {
    match memory_bytes.div_ceil(1 << 20) {
        mebibytes @ ..1000 => format!("{cpu_percent:.0}% {mebibytes:3}M"),
        mebibytes => format!("{cpu_percent:.0}% {:.1}G", mebibytes as f64 / 1024.0),
    }
}

/// With the place in the form that editors and terminals follow.
pub fn problem(Problem { message, file, line, column, count, .. }: &Problem) -> Line<'static> {
    let numbers: String = line.iter().chain(column).map(|number| format!(":{number}")).collect();
    let place = file.as_ref().map(|file| format!("{file}{numbers}: ").bold());
    let repeats = (*count > 1).then(|| format!(" [×{count}]").dim());
    place.into_iter().chain([one_line(message).into()]).chain(repeats).collect()
}

pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The main one first.
pub fn urls(task: &Task) -> Vec<&String> {
    let others = task.urls.iter().filter(|url| Some(*url) != task.url.as_ref());
    task.url.iter().chain(others).chain(&task.named_url).collect()
}
