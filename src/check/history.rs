//! What the checks of one task remember of each other, in the task's folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    declared_routes::{Declared, declared_routes},
    edits::Edit,
};
use crate::{
    api::{self, PageToLoad},
    diagnose::Problem,
    store::{TaskDir, files},
    task::{State, Timestamp},
    watch::changed_at,
};

const FILE: &str = "checks.json";
const MAX_SOURCES: usize = 20_000;
const MAX_HASHED: usize = 5_000;
const MAX_HASHED_BYTES: u64 = 256 << 10;
const MAX_PAGES: usize = 200;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// When the last check began, and the last one that said `ok`.
    pub last_check: Option<Timestamp>,
    pub last_ok: Option<Timestamp>,
    /// When that one ended. It may have waited for a build.
    pub last_ok_ended: Option<Timestamp>,
    /// What the last check concluded.
    pub conclusion: Option<Conclusion>,
    /// Whether each page that a browser has loaded had anything on it, at its best.
    pub pages: BTreeMap<String, bool>,
    /// For a task on a host: the pages of the last check, if the browser found fault with one.
    pub pages_to_retry: Vec<PageToLoad>,
    /// The same check's cursor, and the faults that the browser found.
    pub faults_in_browser: (String, Vec<api::Problem>),
    /// The source files at the last check, by which a deletion is found.
    sources: Option<BTreeSet<PathBuf>>,
    deletions: BTreeMap<PathBuf, Timestamp>,
    /// A hash of each source file at the last `ok`, by which an edit that was undone is known.
    hashes: BTreeMap<PathBuf, Hashes>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub at: Timestamp,
    pub cursor: String,
    /// How the task stood then.
    pub state: State,
    pub ports: Vec<u16>,
    /// Empty unless it was broken.
    pub problems: Vec<Problem>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Hashes {
    file: u64,
    /// Of the code of each route that it declares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    routes: Vec<u64>,
}

impl History {
    pub fn read(dir: &TaskDir) -> Self {
        let text = files::read(&dir.path().join(FILE)).ok().flatten();
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn written_at(dir: &TaskDir) -> Option<Timestamp> {
        changed_at(&dir.path().join(FILE))
    }

    /// Where the state is read-only, as in a sandbox, the check is still worth its answer.
    pub fn write(&mut self, dir: &TaskDir) {
        while self.pages.len() > MAX_PAGES {
            self.pages.pop_last();
        }
        let _ =
            files::replace(&dir.path().join(FILE), &serde_json::to_vec(self).unwrap_or_default());
    }

    /// Notes that the check which began at `time` has said `ok` of these sources.
    pub fn note_ok(&mut self, time: Timestamp, sources: &[PathBuf]) {
        let (known, last_ok) = (std::mem::take(&mut self.hashes), self.last_ok.replace(time));
        let hash = |path: &PathBuf| match changed_at(path).filter(|&at| at < time)? {
            at if Some(at) < last_ok && known.contains_key(path) => known.get(path).cloned(),
            _ => hash_of(path),
        };
        self.last_ok_ended = Some(Timestamp::now());
        let hashed = sources.iter().take(MAX_HASHED);
        self.hashes = hashed.filter_map(|path| Some((path.clone(), hash(path)?))).collect();
    }

    pub fn is_as_at_last_ok(&self, path: &Path) -> bool {
        self.hashes.get(path).is_some_and(|known| hash_of(path).as_ref() == Some(known))
    }

    /// Whether the code of a route in `path` is other than at the last `ok`. `None` before the first.
    pub fn has_changed(&self, path: &Path, route: &Declared) -> Option<bool> {
        let hash = files::hash(route.code.as_bytes());
        self.last_ok.map(|_| self.hashes.get(path).is_none_or(|it| !it.routes.contains(&hash)))
    }

    pub fn knows_sources(&self) -> bool {
        self.sources.is_some()
    }

    /// Takes `paths` to have been there before the first check.
    pub fn assume_sources(&mut self, paths: Vec<PathBuf>) {
        self.sources = Some(paths.into_iter().collect());
    }

    /// Takes the source files as they are now, and gives those that were deleted after `since`.
    pub fn deletions(&mut self, sources: &[PathBuf], since: Timestamp) -> Vec<Edit> {
        let now: BTreeSet<_> = sources.iter().take(MAX_SOURCES).cloned().collect();
        for path in self.sources.iter().flat_map(|known| known.difference(&now)) {
            let folder_changed_at = path.ancestors().skip(1).find_map(changed_at);
            self.deletions.extend(folder_changed_at.map(|at| (path.clone(), at)));
        }
        self.deletions.retain(|path, at| *at > since && !Path::exists(path));
        self.sources = Some(now);
        self.deletions
            .iter()
            .map(|(path, &at)| Edit { path: path.clone(), at, is_deletion: true })
            .collect()
    }
}

fn hash_of(path: &Path) -> Option<Hashes> {
    path.metadata().ok().filter(|it| it.len() <= MAX_HASHED_BYTES)?;
    let text = std::fs::read_to_string(path).ok()?;
    let routes = declared_routes(path, &text).into_iter();
    let routes = routes.map(|route| files::hash(route.code.as_bytes())).collect();
    Some(Hashes { file: files::hash(text.as_bytes()), routes })
}
