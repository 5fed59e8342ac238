//! The paths that failed in earlier checks, which the next one requests again.

use std::path::PathBuf;

use indexmap::IndexMap;

use crate::{
    logs::Cursor,
    store::{TaskDir, files},
};

/// In the task's folder. Each line is a cursor and a request.
const FILE: &str = "failing";
const MAX_REQUESTS: usize = 16;

/// Requests such as `GET /cart`, oldest first, with where the output ended when each failed.
pub struct FailedPaths {
    file: PathBuf,
    failures: IndexMap<String, Cursor>,
}

impl FailedPaths {
    pub fn read(dir: &TaskDir) -> Self {
        let file = dir.path().join(FILE);
        let text = files::read(&file).ok().flatten().unwrap_or_default();
        let parse = |line: &str| {
            let (cursor, request) = line.split_once(' ')?;
            Some((request.to_owned(), cursor.parse().ok()?))
        };
        Self { failures: text.lines().filter_map(parse).collect(), file }
    }

    /// The failures that the caller's `cursor` does not leave behind.
    pub fn since(&self, cursor: Option<Cursor>) -> Vec<String> {
        let is_standing = |at: &Cursor| cursor.is_none_or(|it| it.offset() < at.offset());
        self.failures.iter().filter(|(_, at)| is_standing(at)).map(|it| it.0.clone()).collect()
    }

    /// Takes each request that was just made with whether it failed, and where the output ends.
    pub fn update(&self, requests: impl Iterator<Item = (String, bool)>, cursor: Cursor) {
        let mut failures = self.failures.clone();
        let (failed, cured): (Vec<_>, Vec<_>) = requests.partition(|(_, has_failed)| *has_failed);
        failures.retain(|request, _| cured.iter().all(|(it, _)| it != request));
        failures.extend(failed.into_iter().map(|(request, _)| (request, cursor)));
        failures.drain(..failures.len().saturating_sub(MAX_REQUESTS));
        if failures != self.failures {
            let lines: Vec<_> = failures.iter().map(|(it, at)| format!("{at} {it}\n")).collect();
            // Where the state is read-only, as in a sandbox, the check is still worth its answer.
            let _ = files::replace(&self.file, lines.concat().as_bytes());
        }
    }
}
