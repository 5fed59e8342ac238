//! The paths that failed in earlier checks, for a server that logs no requests or was restarted.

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

    /// Forgets the `cured` requests, and notes one that `failed` just now.
    pub fn update<'a>(
        &self,
        cured: impl Iterator<Item = &'a String>,
        failed: Option<(String, Cursor)>,
    ) {
        let mut failures = self.failures.clone();
        for request in cured {
            failures.shift_remove(request);
        }
        failures.extend(failed);
        failures.drain(..failures.len().saturating_sub(MAX_REQUESTS));
        if failures != self.failures {
            let lines: Vec<_> = failures.iter().map(|(it, at)| format!("{at} {it}\n")).collect();
            // Where the state is read-only, as in a sandbox, the check is still worth its answer.
            let _ = files::replace(&self.file, lines.concat().as_bytes());
        }
    }
}
