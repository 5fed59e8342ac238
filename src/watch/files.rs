//! Watches a few named files, however they get saved.
//!
//! Editors and git replace a file instead of writing to it, so the watch is on the file's folder,
//! or the nearest one that exists, and on the folder of every symlink that leads there.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use notify::Event;

use super::{
    events::{self, Handler, is_metadata, lock},
    folders::Folders,
    versions::Version,
};
use crate::os::{ResolvedPath, files::FileId, follow_symlinks};

/// Calls back when one of its files is written, replaced, created or removed. Stops when dropped.
pub struct FileWatcher {
    state: Arc<Mutex<State>>,
}

impl FileWatcher {
    pub fn new(on_change: impl Fn() + Send + Sync + 'static) -> Self {
        let (folders, events) = Folders::new();
        let state = State { folders, files: BTreeMap::new(), resolved: Vec::new() };
        let state = Arc::new(Mutex::new(state));
        if let Err(cause) = events::spawn(&state, events, move |_| on_change()) {
            let why = format!("files are not watched: no thread starts ({cause}); raise ulimit -u");
            lock(&state).folders.degraded.send_replace(Some(why));
        }
        Self { state }
    }

    /// Watches exactly `files` from now on. No change is missed of a file that stays in the set.
    pub fn set(&mut self, files: &[PathBuf]) {
        let mut state = lock(&self.state);
        let mut known = std::mem::take(&mut state.files);
        for file in files {
            let seen = || known.remove(file).unwrap_or_else(|| FileState::of(file));
            state.files.entry(file.clone()).or_insert_with(seen);
        }
        state.update_watches();
    }

    /// Why changes are noticed late, and how to cure that.
    pub fn degraded(&self) -> Option<String> {
        lock(&self.state).folders.degraded.borrow().clone()
    }
}

struct State {
    folders: Folders,
    /// Each file as it was last seen.
    files: BTreeMap<PathBuf, Option<FileState>>,
    resolved: Vec<ResolvedPath>,
}

impl Handler for State {
    fn on_event(&mut self, event: &Event) -> Vec<PathBuf> {
        let leads_to_a_file = |path: &PathBuf| self.real_paths().any(|it| it.starts_with(path));
        if event.need_rescan() {
            self.folders.retain(|_| false);
        } else if !event.paths.iter().any(leads_to_a_file) {
            return Vec::new();
        }
        // Two writes within one tick of the clock can leave the same version.
        let is_written = !is_metadata(event)
            && self.resolved.iter().any(|file| event.paths.contains(&file.target));
        for path in &event.paths {
            self.folders.forget_if_replaced(event, path);
        }
        self.update_watches();
        let changed = self.changed_file();
        if is_written { event.paths.clone() } else { Vec::from_iter(changed) }
    }

    fn on_error(&mut self, error: &notify::Error) -> Vec<PathBuf> {
        self.folders.handle_error(error);
        Vec::from_iter(self.changed_file())
    }
}

impl State {
    /// Looks at every file again, and returns one that has changed.
    fn changed_file(&mut self) -> Option<PathBuf> {
        let mut changed = None;
        for (file, seen) in &mut self.files {
            let now = FileState::of(file);
            if std::mem::replace(seen, now) != now {
                changed = Some(file.clone());
            }
        }
        changed
    }

    /// Watches the folders that the files now depend on, and no others.
    fn update_watches(&mut self) {
        let mut added = BTreeSet::new();
        // A folder or link that appears before its parent is watched sends no event, so this
        // repeats until it finds nothing new.
        loop {
            self.resolved = self.files.keys().map(|file| follow_symlinks(file)).collect();
            let wanted: BTreeSet<_> =
                self.real_paths().filter_map(nearest_folder).map(Path::to_owned).collect();
            if wanted == added {
                return self.folders.retain(|folder| wanted.contains(folder));
            }
            wanted.iter().for_each(|folder| self.folders.add(folder));
            added = wanted;
        }
    }

    /// The real paths of the files, and of the symlinks that lead to them.
    fn real_paths(&self) -> impl Iterator<Item = &Path> {
        let paths = self.resolved.iter().flat_map(|file| file.links.iter().chain([&file.target]));
        paths.map(PathBuf::as_path)
    }
}

/// The deepest folder above `path` that exists.
fn nearest_folder(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| folder.is_dir())
}

#[derive(Clone, Copy, PartialEq)]
struct FileState {
    id: FileId,
    version: Version,
}

impl FileState {
    /// An unreadable file counts as missing, so the `chmod` that makes it readable is a change.
    fn of(file: &Path) -> Option<Self> {
        let metadata = fs::metadata(file).ok()?;
        if metadata.is_file() {
            File::open(file).ok()?;
        }
        Some(Self { id: FileId::of(&metadata), version: Version::of(&metadata) })
    }
}
