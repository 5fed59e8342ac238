//! Where each part of the screen is, and what a click there does.

use ratatui_core::layout::{Position, Rect};

use super::commands::Command;

const HEADER_HEIGHT: u16 = 2;
/// On a narrower screen, the output is shown alone.
const MIN_WIDTH_FOR_LIST: u16 = 60;

/// The sizes depend on nothing that a task does, since a task's terminal takes that of `output`.
#[derive(Default)]
pub struct Layout {
    /// Above the list.
    pub title: Rect,
    /// Above the output.
    pub header: Rect,
    /// The line below these two.
    pub rule: Rect,
    pub list: Rect,
    pub output: Rect,
    pub footer: Rect,
}

impl Layout {
    pub fn new(area: Rect, is_full_width: bool) -> Self {
        let has_list = !is_full_width && area.width >= MIN_WIDTH_FOR_LIST;
        let list_width = if has_list { (area.width / 4).clamp(29, 40) } else { 0 };
        // A vertical line and a space stand between the two.
        let left = if has_list { list_width + 2 } else { 0 };
        let (top, width) = (HEADER_HEIGHT + 1, area.width - left);
        let height = area.height.saturating_sub(top + 1);
        let rect = |x, y, width, height| Rect::new(x, y, width, height).intersection(area);
        Self {
            title: rect(0, 0, list_width, HEADER_HEIGHT),
            header: rect(left, 0, width, HEADER_HEIGHT),
            rule: rect(0, HEADER_HEIGHT, area.width, 1),
            list: rect(0, top, list_width, height),
            output: rect(left, top, width, height),
            footer: rect(0, area.height.saturating_sub(1), area.width, 1),
        }
    }
}

/// What the last frame has put where, for the mouse.
#[derive(Default)]
pub struct Placement {
    pub buttons: Vec<(Rect, Command)>,
    /// The rows of the list above those that are shown.
    pub list_offset: usize,
    /// The rows of a task's screen that a message has pushed off the top.
    pub screen_offset: u16,
}

impl Placement {
    pub fn command_at(&self, position: Position) -> Option<Command> {
        self.buttons.iter().rfind(|(area, _)| area.contains(position)).map(|(_, command)| *command)
    }
}
