//! Puts one problem together from the several lines over which tools spread it.

use super::{
    ledger::{Finding, Grade},
    mark::Mark,
    problem::{MAX_MESSAGE_BYTES, Place, Problem, shorten},
    rule::{Family, Role},
};

/// After this many lines that add nothing, what follows belongs to something else.
const PATIENCE: u32 = 60;

/// A problem that later lines may still add to.
#[derive(Clone)]
pub(super) struct Draft {
    family: &'static Family,
    role: Role,
    grade: Grade,
    title: Option<String>,
    message: String,
    place: Place,
    wants: Wants,
    idle_lines: u32,
}

/// How the message may still change.
#[derive(Clone, Copy, PartialEq)]
enum Wants {
    Nothing,
    /// It is only the heading; the next line will do.
    AnyLine,
    /// It is only a guess; a recognised error is better.
    Error,
    UnindentedLine,
    /// It ends in a colon.
    Continuation,
}

impl Draft {
    /// Opens a problem at `mark`, which a line at `lead` may have announced.
    pub fn new(mark: &Mark, lead: Option<&Place>) -> Draft {
        let (grade, wants) = match mark.role {
            Role::Heading => (Grade::Source, Wants::AnyLine),
            Role::Traceback | Role::Frame => (Grade::Thrown, Wants::UnindentedLine),
            Role::Fault => (Grade::Source, Wants::after(mark.message)),
            Role::Thrown | Role::Cause => (Grade::Thrown, Wants::after(mark.message)),
            Role::Logged => (Grade::Logged, Wants::after(mark.message)),
            _ => (Grade::Summary, Wants::Nothing),
        };
        let mut place = lead.cloned().unwrap_or_default();
        if mark.place.file.is_some() || mark.place.line.is_some() {
            place = Place { file: mark.place.file.clone().or(place.file), ..mark.place };
        }
        if grade == Grade::Thrown && place.is_in_library() {
            place = Place::default();
        }
        let title =
            mark.title.filter(|_| mark.role == Role::Heading).map(|title| shorten(title, 100));
        let message = if title.is_some() { "failed" } else { mark.message }.to_owned();
        Draft {
            family: mark.family,
            role: mark.role,
            grade,
            title,
            message,
            place,
            wants,
            idle_lines: 0,
        }
    }

    /// Takes in a recognised line, unless it belongs to something else.
    pub fn absorb(&mut self, mark: &Mark) -> bool {
        let lacks_message =
            matches!(self.wants, Wants::AnyLine | Wants::Error | Wants::UnindentedLine);
        match mark.role {
            Role::Fault | Role::Thrown | Role::Logged | Role::Detail if lacks_message => {
                self.message = mark.message.to_owned();
                self.wants = Wants::after(mark.message);
                self.locate(&mark.place);
            }
            Role::Traceback if lacks_message => self.wants = Wants::UnindentedLine,
            Role::Frame if lacks_message || self.role == Role::Heading => {
                if !mark.place.is_in_library() {
                    self.place = mark.place.clone();
                }
            }
            Role::Addition => self.append("; ", mark.message),
            Role::At => self.locate(&mark.place),
            Role::Lead if lacks_message => self.locate(&mark.place),
            Role::Detail | Role::Skip => {}
            _ => return false,
        }
        self.idle_lines = 0;
        true
    }

    /// Takes in a line that no rule recognises, unless the problem is too long past.
    pub fn absorb_text(&mut self, line: &str) -> bool {
        if line.contains(char::is_alphanumeric) {
            match self.wants {
                Wants::AnyLine => (self.message, self.wants) = (line.to_owned(), Wants::Error),
                Wants::UnindentedLine if !line.starts_with(char::is_whitespace) => {
                    (self.message, self.wants) = (line.to_owned(), Wants::Nothing);
                }
                Wants::Continuation => {
                    self.append(" ", line);
                    self.wants = Wants::after(line);
                }
                _ => {}
            }
        }
        self.idle_lines += 1;
        self.idle_lines < PATIENCE
    }

    /// The problem, unless it was only a stack, as a debugger or a warning prints.
    pub fn finish(self) -> Option<Finding> {
        if self.role == Role::Frame && self.wants == Wants::UnindentedLine {
            return None;
        }
        let message = match self.title {
            Some(title) => format!("{title}: {}", self.message),
            None => self.message,
        };
        let problem = Problem::new(&message, self.place);
        Some(Finding {
            problem,
            family: self.family,
            grade: self.grade,
            is_cause: self.role == Role::Cause,
        })
    }

    fn append(&mut self, separator: &str, text: &str) {
        if self.message.len() < MAX_MESSAGE_BYTES {
            self.message.extend([separator, text]);
        }
    }

    fn locate(&mut self, place: &Place) {
        if !place.is_in_library() {
            self.place.refine(place);
        }
    }
}

impl Wants {
    fn after(message: &str) -> Wants {
        if message.ends_with(':') { Wants::Continuation } else { Wants::Nothing }
    }
}
