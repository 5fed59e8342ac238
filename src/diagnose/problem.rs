//! A problem, and its location in the source.

use std::{fmt, path::Path};

pub(super) const MAX_MESSAGE_BYTES: usize = 300;

/// Parts of a path that show it to be someone else's code.
const LIBRARY_PATHS: &[&str] = &[
    "node_modules/",
    "site-packages/",
    "dist-packages/",
    "lib/python3",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/rustlib/",
    "/pkg/mod/",
    "/go/src/runtime/",
    "/gems/",
    "/lib/ruby/",
    "vendor/",
];
const LIBRARY_ROOTS: &[&str] =
    &["node:", "internal/modules/", "ext:", "<", "/rustc/", "/usr/lib/", "/usr/include/"];

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    /// The tool's message, as one line of bounded length.
    pub message: String,
    /// The path, relative to the task's directory if it lies inside that.
    pub file: Option<String>,
    /// The line number, as the tool printed it.
    pub line: Option<u32>,
    /// The column, as the tool printed it.
    pub column: Option<u32>,
    /// How often it was reported.
    pub count: u32,
}

impl Problem {
    /// A problem that has no location in the source.
    pub fn plain(message: &str) -> Problem {
        Problem::new(message, Location::default())
    }

    pub(super) fn new(message: &str, location: Location) -> Problem {
        let Location { file, line, column } = location;
        Problem { message: shorten(message, MAX_MESSAGE_BYTES), file, line, column, count: 1 }
    }

    pub fn is_same_as(&self, other: &Problem) -> bool {
        (self.line, self.column, &self.file, &self.message)
            == (other.line, other.column, &other.file, &other.message)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{file}:")?;
            for number in self.line.iter().chain(self.line.and(self.column).iter()) {
                write!(f, "{number}:")?;
            }
            f.write_str(" ")?;
        }
        f.write_str(&self.message)
    }
}

/// As much of a location in the source as is known.
#[derive(Clone, Debug, Default)]
pub(super) struct Location {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

impl Location {
    pub fn relative_to(self, cwd: &Path) -> Location {
        let file = self.file.map(|file| {
            let file = file.trim_start_matches("file://");
            let file =
                Path::new(file).strip_prefix(cwd).ok().and_then(Path::to_str).unwrap_or(file);
            file.trim_start_matches("./").to_owned()
        });
        Location { file, ..self }
    }

    pub fn is_in_library(&self) -> bool {
        self.file.as_deref().is_some_and(is_in_library)
    }

    /// Fills in from `other` what is missing here.
    pub fn refine(&mut self, other: &Location) {
        if self.line.is_none() && (other.line.is_some() || self.file.is_none()) {
            *self = Location { file: other.file.clone().or(self.file.take()), ..*other };
        } else if self.column.is_none() && (&self.file, self.line) == (&other.file, other.line) {
            self.column = other.column;
        }
    }
}

/// Whether `file` is someone else's code.
pub fn is_in_library(file: &str) -> bool {
    LIBRARY_PATHS.iter().any(|part| file.contains(part))
        || LIBRARY_ROOTS.iter().any(|root| file.starts_with(root))
}

/// The text with single spaces, cut and marked if it is longer than `max_bytes`.
pub(super) fn shorten(text: &str, max_bytes: usize) -> String {
    let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes - '…'.len_utf8()));
        text.push('…');
    }
    text
}
