//! What a line says, once a rule or a task's own pattern has matched it.

use std::path::Path;

use super::{
    Patterns,
    families::TASK,
    problem::Place,
    rule::{Family, Role},
};

/// Longer text in a path's position is something else, such as minified code or a data URL.
const MAX_PATH_BYTES: usize = 512;

/// What a recognised line says.
#[derive(Debug)]
pub(super) struct Mark<'a> {
    pub family: &'static Family,
    pub role: Role,
    pub watches: bool,
    pub message: &'a str,
    pub title: Option<&'a str>,
    pub place: Place,
}

impl Patterns {
    pub(super) fn recognise<'a>(&self, line: &'a str) -> Option<Mark<'a>> {
        [(Role::Fault, &self.error), (Role::Pass, &self.ok)].into_iter().find_map(
            |(role, pattern)| {
                let groups = pattern.as_ref()?.captures(line)?;
                Some(Mark::new(&TASK, role, line, |name| Some(groups.name(name)?.as_str())))
            },
        )
    }
}

impl<'a> Mark<'a> {
    /// Reads a matched line through its named groups.
    pub fn new(
        family: &'static Family,
        role: Role,
        line: &'a str,
        group: impl Fn(&str) -> Option<&'a str>,
    ) -> Self {
        let group = |name| group(name).map(str::trim).filter(|text| !text.is_empty());
        let number = |name| group(name)?.parse().ok();
        let place = Place {
            file: group("file").filter(|file| file.len() <= MAX_PATH_BYTES).map(str::to_owned),
            line: number("line"),
            column: number("column"),
        };
        Mark {
            family,
            role,
            watches: false,
            message: group("message").unwrap_or(line),
            title: group("title"),
            place,
        }
    }

    pub fn relative_to(self, cwd: &Path) -> Self {
        Mark { place: self.place.relative_to(cwd), ..self }
    }
}
