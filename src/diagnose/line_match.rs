//! The result of matching a line against a rule or a task's own pattern.

use std::path::Path;

use super::{
    Patterns,
    families::TASK,
    problem::Location,
    rule::{Family, Role},
};
use crate::task::Timestamp;

/// Longer text in a path's position is something else, such as minified code or a data URL.
const MAX_PATH_BYTES: usize = 512;

/// A recognised line, with the parts that its rule captured.
#[derive(Debug)]
pub(super) struct LineMatch<'a> {
    pub family: &'static Family,
    pub role: Role,
    pub watches: bool,
    pub message: &'a str,
    pub title: Option<&'a str>,
    /// Of the request in `title`.
    pub query: Option<&'a str>,
    pub location: Location,
    pub at: Timestamp,
}

impl Patterns {
    pub(super) fn recognise<'a>(&self, line: &'a str) -> Option<LineMatch<'a>> {
        [(Role::Ignored, &self.ignore), (Role::SourceError, &self.error), (Role::Pass, &self.ok)]
            .into_iter()
            .find_map(|(role, pattern)| {
                let groups = pattern.as_ref()?.captures(line)?;
                Some(LineMatch::new(&TASK, role, line, |name| Some(groups.name(name)?.as_str())))
            })
    }
}

impl<'a> LineMatch<'a> {
    /// Builds it from the named groups of the match.
    pub fn new(
        family: &'static Family,
        role: Role,
        line: &'a str,
        group: impl Fn(&str) -> Option<&'a str>,
    ) -> Self {
        let group = |name| group(name).map(str::trim).filter(|text| !text.is_empty());
        let number = |name| group(name)?.parse().ok();
        let location = Location {
            file: group("file").filter(|file| file.len() <= MAX_PATH_BYTES).map(str::to_owned),
            line: number("line"),
            column: number("column"),
        };
        LineMatch {
            family,
            role,
            watches: false,
            message: group("message").unwrap_or(line),
            title: group("title"),
            query: group("query"),
            location,
            at: Timestamp::from_millis(0),
        }
    }

    pub fn relative_to(self, cwd: &Path) -> Self {
        LineMatch { location: self.location.relative_to(cwd), ..self }
    }
}
