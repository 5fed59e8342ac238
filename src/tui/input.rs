//! What a key, a paste or the mouse does in each mode.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui_core::layout::Position;

use super::{
    app::{App, Leaving, Mode},
    commands::{self, Command, is_control},
    encode,
    scrollback::Direction,
    words,
};

const ROWS_PER_WHEEL_STEP: usize = 3;

pub fn handle(app: &mut App, event: Event) {
    match event {
        Event::Key(key) => press(app, key),
        Event::Paste(text) => paste(app, &text),
        Event::Mouse(mouse) => point(app, mouse),
        _ => {}
    }
}

fn press(app: &mut App, key: KeyEvent) {
    let cancels = key.code == KeyCode::Esc || is_control(key, 'c') || is_control(key, ']');
    match &mut app.mode {
        Mode::Commands => commands::of_key(key).into_iter().for_each(|it| app.perform(it)),
        Mode::TypeKeys(input) if !is_control(key, ']') => {
            if let Some(shown) = &app.pane.screen {
                let _ = input.send(encode::key(key, &shown.screen));
                app.pane.scrollback.follow();
            }
        }
        Mode::TypeLine(input, line) if key.code == KeyCode::Enter => {
            let _ = input.send((std::mem::take(line) + "\n").into());
            app.pane.scrollback.follow();
        }
        Mode::TypeLine(_, line) if !cancels => edit(line, key),
        Mode::Search(_) if cancels => {
            app.mode = Mode::Commands;
            app.end_search();
        }
        Mode::Search(text) if key.code != KeyCode::Enter => {
            edit(text, key);
            app.pane.scrollback.search_for(text);
        }
        Mode::ConfirmQuit(_) if key.code == KeyCode::Char('d') => {
            app.leaving = Some(Leaving::Detach)
        }
        Mode::ConfirmQuit(_)
            if matches!(key.code, KeyCode::Char('q' | 'y')) || is_control(key, 'c') =>
        {
            app.leaving = Some(Leaving::Quit);
        }
        _ => app.mode = Mode::Commands,
    }
}

fn edit(text: &mut String, key: KeyEvent) {
    match key.code {
        _ if is_control(key, 'u') => text.clear(),
        _ if is_control(key, 'w') => {
            text.truncate(text.trim_end().rfind(' ').map_or(0, |it| it + 1))
        }
        _ if key.code == KeyCode::Backspace || is_control(key, 'h') => drop(text.pop()),
        KeyCode::Char(character) if key.modifiers.difference(KeyModifiers::SHIFT).is_empty() => {
            text.push(character);
        }
        _ => {}
    }
}

/// Pasted text is never taken for commands.
fn paste(app: &mut App, pasted: &str) {
    match (&mut app.mode, &app.pane.screen) {
        (Mode::TypeKeys(input), Some(shown)) => {
            drop(input.send(encode::paste(pasted, &shown.screen)))
        }
        (Mode::TypeLine(_, line), _) => {
            line.push_str(&pasted.replace("\r\n", "\n").replace('\r', "\n"))
        }
        (Mode::Search(text), _) => {
            text.push_str(&words::one_line(pasted.trim_end()));
            app.pane.scrollback.search_for(text);
        }
        _ => {}
    }
}

fn point(app: &mut App, mouse: MouseEvent) {
    let (position, output) = (Position::new(mouse.column, mouse.row), app.layout.output);
    if let (Mode::TypeKeys(input), Some(screen)) = (&app.mode, app.pane.shown_screen())
        && output.contains(position)
    {
        let (column, row) =
            (position.x - output.x, position.y - output.y + app.placement.screen_offset);
        if let Some(bytes) = encode::mouse(MouseEvent { column, row, ..mouse }, screen) {
            return drop(input.send(bytes));
        }
    }
    let direction = match mouse.kind {
        MouseEventKind::Down(MouseButton::Left) => return click(app, position),
        MouseEventKind::ScrollUp => Direction::Up,
        MouseEventKind::ScrollDown => Direction::Down,
        _ => return,
    };
    if !app.layout.list.contains(position) {
        app.scroll(direction, ROWS_PER_WHEEL_STEP);
    } else if matches!(app.mode, Mode::Commands) {
        app.perform(Command::Step(direction));
    }
}

fn click(app: &mut App, position: Position) {
    let is_typing = matches!(app.mode, Mode::TypeKeys(_) | Mode::TypeLine(..));
    if is_typing && app.layout.output.contains(position) {
        return;
    }
    app.mode = Mode::Commands;
    if let Some(command) = app.placement.command_at(position) {
        app.perform(command);
    }
}
