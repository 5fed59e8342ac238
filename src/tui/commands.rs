//! What a person can ask for, with the keys and the words for each.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::scrollback::Direction::{self, Down, Up};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// Chooses the next task, or scrolls one row in the full-width view.
    Arrow(Direction),
    Step(Direction),
    /// Chooses the task at this place in the list.
    Choose(usize),
    Start,
    Stop,
    Restart,
    Check,
    Details,
    /// Opens this one of the task's URLs.
    Open(usize),
    Type,
    Search,
    FindNext(Direction),
    Page(Direction),
    HalfPage(Direction),
    ToStart,
    ToEnd,
    TogglePause,
    ToggleMerged,
    ToggleAllProjects,
    ToggleFullWidth,
    Back,
    Help,
    Quit,
}

/// A key's name, a word for what it does, and that command.
pub type Key = (&'static str, &'static str, Command);

/// Shown at the foot of the screen, as many as fit.
pub const MAIN_KEYS: [Key; 10] = [
    ("s", "start", Command::Start),
    ("x", "stop", Command::Stop),
    ("r", "restart", Command::Restart),
    ("c", "check", Command::Check),
    ("o", "open", Command::Open(0)),
    ("Enter", "type", Command::Type),
    ("/", "find", Command::Search),
    ("m", "merge", Command::ToggleMerged),
    ("a", "all", Command::ToggleAllProjects),
    ("z", "full width", Command::ToggleFullWidth),
];

pub const PAUSED_KEYS: [Key; 5] = [
    ("f", "follow", Command::ToEnd),
    ("PgUp", "earlier", Command::Page(Up)),
    ("PgDn", "later", Command::Page(Down)),
    ("/", "find", Command::Search),
    ("z", "full width", Command::ToggleFullWidth),
];

pub const SEARCH_KEYS: [Key; 4] = [
    ("n", "earlier match", Command::FindNext(Up)),
    ("N", "later match", Command::FindNext(Down)),
    ("/", "find", Command::Search),
    ("Esc", "end the search", Command::Back),
];

pub const FULL_WIDTH_KEYS: [Key; 5] = [
    ("z", "back", Command::ToggleFullWidth),
    ("↑↓", "scroll", Command::Arrow(Up)),
    ("f", "pause or follow", Command::TogglePause),
    ("/", "find", Command::Search),
    ("Enter", "type", Command::Type),
];

/// Shown at the foot of the screen whatever its width.
pub const LAST_KEYS: [Key; 2] = [("?", "keys", Command::Help), ("q", "quit", Command::Quit)];

pub const HELP: [(&str, &str); 17] = [
    ("↑ ↓  k j", "Choose a task"),
    ("s  x  r", "Start, stop or restart it"),
    ("c", "Check it, and list its problems"),
    ("i", "Show its command, directory, URLs and problems"),
    ("o", "Open its URL in a browser"),
    ("Enter", "Type to it, until Ctrl-]"),
    ("/", "Find text in the output"),
    ("n  N", "Go to an earlier or a later match"),
    ("PgUp PgDn", "Scroll by a page (also b and Space)"),
    ("u  d", "Scroll by half a page"),
    ("Home End", "Go to the start, or follow the end (also g, G)"),
    ("f", "Pause the output, or follow it"),
    ("z", "Use the full width, where the mouse selects text"),
    ("m", "Merge the output of all tasks"),
    ("a", "Show all projects"),
    ("Esc", "Close a message, a search or a view"),
    ("Ctrl-L", "Draw the screen anew"),
];

pub fn of_key(key: KeyEvent) -> Option<Command> {
    use KeyCode::Char;
    let is_plain = key.modifiers.difference(KeyModifiers::SHIFT).is_empty();
    Some(match key.code {
        Char('c') if key.modifiers == KeyModifiers::CONTROL => Command::Quit,
        Char('u') => Command::HalfPage(Up),
        Char('d') => Command::HalfPage(Down),
        Char(_) if !is_plain => return None,
        KeyCode::Up => Command::Arrow(Up),
        KeyCode::Down => Command::Arrow(Down),
        Char('k') | KeyCode::BackTab => Command::Step(Up),
        Char('j') | KeyCode::Tab => Command::Step(Down),
        Char('s') => Command::Start,
        Char('x') => Command::Stop,
        Char('r') => Command::Restart,
        Char('c') => Command::Check,
        Char('i') => Command::Details,
        Char('o') => Command::Open(0),
        KeyCode::Enter => Command::Type,
        Char('/') => Command::Search,
        Char('n') => Command::FindNext(Up),
        Char('N') => Command::FindNext(Down),
        Char('b') | KeyCode::PageUp => Command::Page(Up),
        Char(' ') | KeyCode::PageDown => Command::Page(Down),
        Char('g') | KeyCode::Home => Command::ToStart,
        Char('G') | KeyCode::End => Command::ToEnd,
        Char('f') => Command::TogglePause,
        Char('m') => Command::ToggleMerged,
        Char('a') => Command::ToggleAllProjects,
        Char('z') => Command::ToggleFullWidth,
        KeyCode::Esc => Command::Back,
        Char('?') => Command::Help,
        Char('q') => Command::Quit,
        _ => return None,
    })
}

/// Whether `key` is Ctrl with this character.
pub fn is_control(key: KeyEvent, character: char) -> bool {
    // A terminal sends the same for Ctrl-] and Ctrl-5, and crossterm reads it as the latter.
    let character = if character == ']' { '5' } else { character };
    key.code == KeyCode::Char(character) && key.modifiers == KeyModifiers::CONTROL
}
