//! Joins the several lines over which tools spread one problem.

use super::{
    line_match::LineMatch,
    open_problems::{Finding, Precision},
    problem::{Location, MAX_MESSAGE_BYTES, Problem, shorten},
    rule::{Family, Role},
};
use crate::task::Timestamp;

/// After this many unrecognised lines, the problem is taken to be complete.
const MAX_UNRECOGNISED_LINES: u32 = 60;

/// A problem that later lines may still add to.
#[derive(Clone)]
pub(super) struct PartialProblem {
    family: &'static Family,
    role: Role,
    at: Timestamp,
    precision: Precision,
    title: Option<String>,
    message: String,
    location: Location,
    awaits: Awaits,
    unrecognised_lines: u32,
}

/// What the message is still waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Awaits {
    Nothing,
    /// The message is only a heading, and any next line replaces it.
    AnyLine,
    /// The message is only a guess, and a recognised error replaces it.
    Error,
    UnindentedLine,
    /// The message ends in a colon, so the next line is appended.
    Continuation,
}

impl PartialProblem {
    /// Opens a problem at `matched`. `next_location` is a location that an earlier line announced for it.
    pub fn new(matched: &LineMatch, next_location: Option<&Location>) -> PartialProblem {
        let (precision, awaits) = match matched.role {
            Role::Heading => (Precision::Source, Awaits::AnyLine),
            Role::Traceback | Role::Frame => (Precision::RuntimeError, Awaits::UnindentedLine),
            Role::SourceError => (Precision::Source, Awaits::after(matched.message)),
            Role::RuntimeError | Role::BrowserError | Role::Cause => {
                (Precision::RuntimeError, Awaits::after(matched.message))
            }
            Role::Logged => (Precision::Logged, Awaits::after(matched.message)),
            _ => (Precision::Summary, Awaits::Nothing),
        };
        let mut location = next_location.cloned().unwrap_or_default();
        if matched.location.file.is_some() || matched.location.line.is_some() {
            location = Location {
                file: matched.location.file.clone().or(location.file),
                ..matched.location
            };
        }
        if precision == Precision::RuntimeError && location.is_in_library() {
            location = Location::default();
        }
        let title = matched
            .title
            .filter(|_| matched.role == Role::Heading)
            .map(|title| shorten(title, 100));
        let message = if title.is_some() { "failed" } else { matched.message }.to_owned();
        PartialProblem {
            family: matched.family,
            role: matched.role,
            at: matched.at,
            precision,
            title,
            message,
            location,
            awaits,
            unrecognised_lines: 0,
        }
    }

    /// Adds a recognised line. Returns false if the line is no part of this problem.
    pub fn add_match(&mut self, matched: &LineMatch) -> bool {
        let lacks_message =
            matches!(self.awaits, Awaits::AnyLine | Awaits::Error | Awaits::UnindentedLine);
        match matched.role {
            Role::SourceError | Role::RuntimeError | Role::Logged | Role::Detail
                if lacks_message =>
            {
                self.message = matched.message.to_owned();
                self.awaits = Awaits::after(matched.message);
                self.locate(&matched.location);
            }
            Role::Ignored if lacks_message => {
                (self.role, self.awaits) = (Role::Ignored, Awaits::Nothing)
            }
            Role::Traceback if lacks_message => self.awaits = Awaits::UnindentedLine,
            Role::Frame if lacks_message || self.role == Role::Heading => {
                if !matched.location.is_in_library() {
                    self.location = matched.location.clone();
                }
            }
            Role::Addition => self.append("; ", matched.message),
            Role::At => self.locate(&matched.location),
            Role::NextLocation if lacks_message => self.locate(&matched.location),
            Role::Detail | Role::Skip => {}
            _ => return false,
        }
        self.unrecognised_lines = 0;
        true
    }

    /// Adds a line that no rule recognises. Returns false once there have been too many of those.
    pub fn add_text(&mut self, line: &str) -> bool {
        if line.contains(char::is_alphanumeric) {
            match self.awaits {
                Awaits::AnyLine => (self.message, self.awaits) = (line.to_owned(), Awaits::Error),
                Awaits::UnindentedLine if !line.starts_with(char::is_whitespace) => {
                    (self.message, self.awaits) = (line.to_owned(), Awaits::Nothing);
                }
                Awaits::Continuation => {
                    self.append(" ", line);
                    self.awaits = Awaits::after(line);
                }
                _ => {}
            }
        }
        self.unrecognised_lines += 1;
        self.unrecognised_lines < MAX_UNRECOGNISED_LINES
    }

    /// The problem, unless it was only a stack trace, such as a debugger or a warning prints,
    /// or is to be ignored.
    pub fn finish(self) -> Option<Finding> {
        let is_bare_trace = self.role == Role::Frame && self.awaits == Awaits::UnindentedLine;
        if is_bare_trace || self.role == Role::Ignored {
            return None;
        }
        let message = match self.title {
            Some(title) => format!("{title}: {}", self.message),
            None => self.message,
        };
        let problem = Problem::new(&message, self.location);
        Some(Finding {
            problem,
            family: self.family,
            precision: self.precision,
            role: self.role,
            at: self.at,
        })
    }

    fn append(&mut self, separator: &str, text: &str) {
        if self.message.len() < MAX_MESSAGE_BYTES {
            self.message.extend([separator, text]);
        }
    }

    fn locate(&mut self, location: &Location) {
        if !location.is_in_library() {
            self.location.refine(location);
        }
    }
}

impl Awaits {
    fn after(message: &str) -> Awaits {
        if message.ends_with(':') { Awaits::Continuation } else { Awaits::Nothing }
    }
}
