//! Draws a frame from what the app knows. Each file draws one part of the screen.

mod canvas;
mod dialog;
mod footer;
mod header;
mod list;
mod output;

use canvas::Canvas;
use ratatui_core::{buffer::Buffer, layout::Rect};

use super::{app::App, display::Frame, layout::Placement};

/// Also notes in `app` where things were put, for the mouse.
pub fn frame(app: &mut App, area: Rect) -> Frame {
    let placement = Placement { list_offset: app.placement.list_offset, ..Placement::default() };
    let mut canvas = Canvas { cells: Buffer::empty(area), cursor: None, placement };
    list::draw(&mut canvas, app);
    header::draw(&mut canvas, app);
    output::draw(&mut canvas, app);
    footer::draw(&mut canvas, app);
    dialog::draw(&mut canvas, app);
    app.placement = canvas.placement;
    let program_wants_mouse = app.has_keyboard_passed()
        && app.pane.shown_screen().is_some_and(|it| it.mouse_protocol_mode() != Default::default());
    let takes_mouse = !app.is_full_width || program_wants_mouse;
    Frame { cells: canvas.cells, cursor: canvas.cursor, takes_mouse }
}
