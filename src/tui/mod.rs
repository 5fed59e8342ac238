//! `taskward tui`: the tasks and their output on one screen.
//!
//! One thread holds the [`App`], takes keys, and draws. Whatever may wait or read files is done by
//! `workers`, which stand on the supervisor's streams and send updates.

mod actions;
mod app;
mod commands;
mod display;
mod draw;
mod encode;
mod input;
mod layout;
mod list;
mod message;
mod output;
mod pane;
mod scrollback;
mod target;
mod up;
mod words;
mod workers;
mod wrap;

use std::{
    io::{self, Write},
    time::Duration,
};

use actions::Actions;
use app::App;
pub use app::Leaving;
use crossterm::event::Event;
use display::Display;
pub use display::require_terminal;
use tokio::time::{Instant, sleep_until};
pub use up::{SharedStack, UpSession};

use crate::{error::Result, os::Interruptions, supervisor::Supervisor};

/// The shortest time between two frames that no key has asked for.
const FRAME_INTERVAL: Duration = Duration::from_millis(33);
/// Uptimes change without any update.
const CLOCK_INTERVAL: Duration = Duration::from_secs(5);

/// Returns when the person quits, the terminal is gone or a signal comes. By then the terminal is
/// as it was.
pub async fn run(
    supervisor: Supervisor,
    up: Option<UpSession>,
    interruptions: &mut Interruptions,
) -> Result<Leaving> {
    let mut app = App::new(supervisor, up);
    let leaving = tokio::select! {
        leaving = interact(&mut app, Display::open()?) => leaving,
        () = interruptions.next() => Leaving::Quit,
    };
    tokio::select! {
        () = finish(app.into_actions()) => {}
        () = interruptions.next_key() => {}
    }
    Ok(leaving)
}

/// A restart that was cut short would leave its task stopped.
async fn finish(actions: Actions) {
    let say = |text: String| drop(writeln!(io::stderr(), "{}", words::one_line(&text)));
    if let names @ [_, ..] = &actions.changing()[..] {
        say(format!("Finishing the start or stop of {}.", names.join(", ")));
    }
    let messages = actions.finish().await;
    messages.iter().flat_map(|it| &it.lines).for_each(|line| say(line.to_string()));
}

async fn interact(app: &mut App, mut display: Display) -> Leaving {
    let (mut drawn_at, mut draw_at, mut area) = (Instant::now(), Instant::now(), Display::area());
    loop {
        app.sync(area);
        tokio::select! {
            biased;
            event = display.next_event(), if app.takes_input() => {
                match event {
                    None => return Leaving::Quit,
                    Some(Event::Key(key)) if commands::is_control(key, 'l') && !app.has_keyboard_passed() => {
                        app.pane.reread_screen();
                        display.invalidate();
                    }
                    Some(Event::Resize(..)) => {
                        area = Display::area();
                        display.invalidate();
                    }
                    Some(event) => input::handle(app, event),
                }
                if let Some(leaving) = app.leaving {
                    return leaving;
                }
                draw_at = Instant::now();
            }
            () = sleep_until(draw_at) => {
                if display.show(draw::frame(app, area)).is_err() {
                    return Leaving::Quit;
                }
                drawn_at = Instant::now();
                draw_at = drawn_at + CLOCK_INTERVAL;
            }
            () = app.update() => draw_at = draw_at.min(drawn_at + FRAME_INTERVAL),
        }
    }
}
