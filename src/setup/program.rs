//! The program that clients are told to run.

use std::path::Path;

use super::{NAME, file::File};
use crate::error::{Error, Result};

/// An absolute path that every client reads as it is written.
#[derive(Clone, Copy)]
pub struct Program<'a>(pub &'a str);

impl<'a> Program<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        let fault = match path.to_str() {
            None => "is not UTF-8",
            Some(_) if !path.is_absolute() => "is not absolute",
            Some(text) if text.contains(['$', '{']) => "holds $ or {, which clients expand",
            Some(text) => return Ok(Self(text)),
        };
        Err(Error::invalid(format!(
            "the path {} {fault}; install taskward in another folder and run setup from there",
            path.display()
        )))
    }

    /// Whether `other` is this program, or taskward in another place.
    pub fn is_same_or_taskward(self, other: &str) -> bool {
        other == self.0 || is_taskward(other)
    }

    /// Refuses to overwrite an entry that someone made to run `current`, such as `ssh` or a URL.
    pub fn check_replaceable(self, current: Option<&str>, file: &File) -> Result<()> {
        if current.is_some_and(|current| self.is_same_or_taskward(current)) {
            return Ok(());
        }
        Err(file.refuse(&format!(
            "its server \"{NAME}\" does not run taskward directly; \
             rename that entry, or take it out with --remove"
        )))
    }
}

/// Refuses an entry whose `arguments` name another command of taskward's than `mcp`.
pub fn check_runs_mcp(arguments: &[String], file: &File) -> Result<()> {
    match arguments.first().filter(|first| !first.starts_with('-') && *first != "mcp") {
        Some(other) => Err(file.refuse(&format!(
            "its server \"{NAME}\" runs `taskward {other}`; make that `mcp`, or use --remove first"
        ))),
        None => Ok(()),
    }
}

pub fn is_taskward(program: &str) -> bool {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    // A download may have its version in its name.
    let is_version = |rest: &str| rest.trim_start_matches(['-', 'v']).starts_with(char::is_numeric);
    name.strip_prefix(NAME).is_some_and(|rest| rest.is_empty() || is_version(rest))
}
