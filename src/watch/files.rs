//! Watches a few named files, however they get saved.
//!
//! Editors and git replace a file instead of writing to it, so the watch is on its folder: on the
//! nearest one that exists, and on the folder of every symlink that leads there.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use notify::Event;

use super::{
    folders::{Folders, dispatch, lock},
    route::{Route, nearest_folder},
};

/// Calls back when one of its files is written, replaced, created or removed. Stops when dropped.
pub struct FileWatcher {
    state: Arc<Mutex<State>>,
    failure: Option<String>,
}

impl FileWatcher {
    pub fn new(on_change: impl Fn() + Send + Sync + 'static) -> Self {
        let (folders, events) = Folders::new();
        let state = State { folders, files: BTreeMap::new(), routes: Vec::new() };
        let state = Arc::new(Mutex::new(state));
        let failure =
            dispatch(&state, events, State::react, move |_| on_change()).err().map(|cause| {
                format!("files are not watched, for want of a thread ({cause}); raise ulimit -u")
            });
        Self { state, failure }
    }

    /// Watches exactly `files` from now on. One that stays in the set misses no change.
    pub fn set(&mut self, files: &[PathBuf]) {
        let mut state = lock(&self.state);
        let mut known = std::mem::take(&mut state.files);
        for file in files {
            let seen = || known.remove(file).unwrap_or_else(|| Stamp::of(file));
            state.files.entry(file.clone()).or_insert_with(seen);
        }
        state.arm();
    }

    /// Why changes are noticed late, and how to cure that.
    pub fn degraded(&self) -> Option<String> {
        self.failure.clone().or_else(|| lock(&self.state).folders.degraded())
    }
}

struct State {
    folders: Folders,
    /// Each file as it was last seen.
    files: BTreeMap<PathBuf, Option<Stamp>>,
    routes: Vec<Route>,
}

impl State {
    fn react(&mut self, event: &Event) -> Vec<PathBuf> {
        let leads_to_a_file = |path: &PathBuf| self.stops().any(|stop| stop.starts_with(path));
        if event.need_rescan() {
            self.folders.retain(|_| false);
        } else if !event.paths.iter().any(leads_to_a_file) {
            return Vec::new();
        }
        // Two writes within one tick of the clock can leave the same stamp.
        let is_written = self.routes.iter().any(|route| event.paths.contains(&route.end));
        for path in &event.paths {
            self.folders.forget_if_replaced(event, path);
        }
        self.arm();
        let mut changed = None;
        for (file, seen) in &mut self.files {
            let now = Stamp::of(file);
            if std::mem::replace(seen, now) != now || is_written {
                changed = Some(file.clone());
            }
        }
        changed.into_iter().collect()
    }

    /// Watches the folders that the files now depend on, and no others.
    fn arm(&mut self) {
        let mut armed = BTreeSet::new();
        // A folder or link that appears before its parent is watched sends no event: look again.
        loop {
            self.routes = self.files.keys().map(|file| Route::to(file)).collect();
            let wanted: BTreeSet<_> =
                self.stops().filter_map(nearest_folder).map(Path::to_owned).collect();
            if wanted == armed {
                return self.folders.retain(|folder| wanted.contains(folder));
            }
            wanted.iter().for_each(|folder| self.folders.add(folder));
            armed = wanted;
        }
    }

    /// Every real path at which a change would change one of the files.
    fn stops(&self) -> impl Iterator<Item = &Path> {
        let stops = self.routes.iter().flat_map(|route| route.links.iter().chain([&route.end]));
        stops.map(PathBuf::as_path)
    }
}

/// Tells one version of a file from another without reading it.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Path) -> Option<Self> {
        let meta = fs::metadata(file).ok()?;
        Some(Self {
            inode: meta.ino(),
            size: meta.size(),
            changed: (meta.ctime(), meta.ctime_nsec()),
        })
    }
}
