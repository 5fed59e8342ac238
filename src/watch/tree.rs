//! Watches the files that a task's `watch` globs match.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use notify::{
    Event, EventKind,
    event::{CreateKind, RemoveKind},
};

use super::{
    folders::{Folders, at_or_below, dispatch, lock, replaces},
    gitignore::{Entry, GITIGNORE, Ignores},
    globs::Pattern,
    route::Route,
};
use crate::error::{Error, Result};

/// Calls back with the real path of each matching file that changes. Stops when dropped.
pub struct TreeWatcher {
    tree: Arc<Mutex<Tree>>,
}

impl TreeWatcher {
    /// `globs` are relative to `root`; one that starts with `!` excludes. What a glob spells out
    /// before its first wildcard is watched even if it is ignored, since it was asked for by name.
    pub fn new(
        root: &Path,
        globs: &[String],
        on_change: impl Fn(&Path) + Send + Sync + 'static,
    ) -> Result<Self> {
        let root = Route::to(root).end;
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for glob in globs {
            match glob.strip_prefix('!') {
                Some(glob) => excluded.push(Pattern::new(&root, glob)?),
                None => included.push(Pattern::new(&root, glob)?),
            }
        }
        let (folders, events) = Folders::new();
        let ignores = Ignores::new(root.clone());
        let mut tree =
            Tree { root, included, excluded, ignores, folders, holders: BTreeSet::new() };
        tree.rescan();
        let tree = Arc::new(Mutex::new(tree));
        dispatch(&tree, events, Tree::react, on_change)
            .map_err(|cause| Error::io("start a thread to watch files", &cause))?;
        Ok(Self { tree })
    }

    /// Why changes are noticed late, and how to cure that.
    pub fn degraded(&self) -> Option<String> {
        lock(&self.tree).folders.degraded()
    }

    #[cfg(test)]
    pub fn watches(&self, folder: &Path) -> bool {
        lock(&self.tree).folders.contains(folder)
    }
}

struct Tree {
    root: PathBuf,
    included: Vec<Pattern>,
    excluded: Vec<Pattern>,
    ignores: Ignores,
    folders: Folders,
    /// The folders in which a match was seen. Moving one away sends no event for its files.
    holders: BTreeSet<PathBuf>,
}

/// What a walk came across.
#[derive(Default)]
struct Scan {
    folders: HashSet<PathBuf>,
    /// One matching file from each folder that has any.
    matches: Vec<PathBuf>,
}

impl Tree {
    fn react(&mut self, event: &Event) -> Vec<PathBuf> {
        if event.need_rescan() {
            // Events were dropped, so any folder may be a new one and any file may have changed.
            self.folders.retain(|_| false);
            self.rescan();
            return vec![self.root.clone()];
        }
        event.paths.iter().flat_map(|path| self.changes_at(path, event)).collect()
    }

    fn changes_at(&mut self, path: &Path, event: &Event) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        let was_folder = self.folders.contains(path)
            || matches!(
                event.kind,
                EventKind::Create(CreateKind::Folder) | EventKind::Remove(RemoveKind::Folder)
            );
        if was_folder && replaces(event) {
            self.folders.forget_if_replaced(event, path);
            self.ignores.forget(path);
            changed = at_or_below(&self.holders, path);
            changed.retain(|holder| self.holders.remove(holder));
            // Nothing above the top is watched, so its successor would go unseen.
            if self.root.starts_with(path) {
                changed.extend(self.rescan());
            }
        }
        if path.ends_with(GITIGNORE) {
            self.rescan();
        }
        let is_match = match fs::symlink_metadata(path) {
            Ok(meta) if meta.is_dir() => {
                if !self.folders.contains(path) {
                    changed.extend(self.scan(vec![path.to_owned()]).matches);
                }
                false
            }
            Ok(_) => self.matches(path, Entry::File),
            // What was moved away may have been an ignored folder.
            Err(_) => {
                !was_folder && self.matches(path, Entry::File) && self.matches(path, Entry::Folder)
            }
        };
        if is_match {
            self.holders.extend(path.parent().map(Path::to_owned));
            changed.push(path.to_owned());
        }
        changed
    }

    /// Brings the watches in line with the disk and its `.gitignore` files, and returns
    /// a matching file from each folder.
    fn rescan(&mut self) -> Vec<PathBuf> {
        self.ignores = Ignores::new(self.root.clone());
        // Watching starts where the way to a base leaves the root, to see it created or replaced.
        let top = |pattern: &Pattern| {
            let mut above = self.root.ancestors();
            above.find(|top| pattern.base.starts_with(top) && top.is_dir()).map(Path::to_owned)
        };
        let scan = self.scan(self.included.iter().filter_map(top).collect());
        self.folders.retain(|folder| scan.folders.contains(folder));
        scan.matches
    }

    /// Watches the wanted folders among `pending` and below. Each is listed only once it is
    /// watched, so a file that appears meanwhile is found one way or the other.
    fn scan(&mut self, mut pending: Vec<PathBuf>) -> Scan {
        let mut scan = Scan::default();
        while let Some(folder) = pending.pop() {
            if !self.wants(&folder) || !scan.folders.insert(folder.clone()) {
                continue;
            }
            self.folders.add(&folder);
            let mut first_match = None;
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(entry.path());
                } else if first_match.is_none() {
                    first_match = Some(entry.path()).filter(|file| self.matches(file, Entry::File));
                }
            }
            if let Some(file) = first_match {
                scan.matches.push(file);
                self.holders.insert(folder);
            }
        }
        scan
    }

    fn wants(&mut self, folder: &Path) -> bool {
        self.included.iter().any(|pattern| {
            pattern.base.starts_with(folder)
                || pattern.reaches(folder)
                    && !self.excluded.iter().any(|excluded| excluded.covers(folder))
                    && !self.ignores.hide(&pattern.base, folder, Entry::Folder)
        })
    }

    fn matches(&mut self, path: &Path, entry: Entry) -> bool {
        let mut matching = self.included.iter().filter(|pattern| pattern.matches(path));
        matching.any(|pattern| !self.ignores.hide(&pattern.base, path, entry))
            && !self.excluded.iter().any(|pattern| pattern.matches(path))
    }
}
