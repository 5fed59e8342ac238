//! Watches the files that a task's `watch` globs match.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use notify::{
    Event, EventKind,
    event::{CreateKind, RemoveKind},
};
use tokio::sync::watch;

use super::{
    events::{self, Handler, is_metadata, is_replacement},
    folders::Folders,
    gitignore::{Entry, GITIGNORE, Ignores},
    globs::Pattern,
    versions::{Version, Versions},
};
use crate::{
    error::{Error, Result},
    os::follow_symlinks,
};

/// Calls back with the real path of each matching file that changes. Stops when dropped.
pub struct TreeWatcher {
    _tree: Arc<Mutex<Tree>>,
    degraded: watch::Receiver<Option<String>>,
}

impl TreeWatcher {
    /// `globs` are relative to `root`; one that starts with `!` excludes. What a glob spells out
    /// before its first wildcard is watched even if it is ignored, since it was asked for by name.
    ///
    /// This walks the whole tree, so async code should call it on a blocking thread.
    pub fn new(
        root: &Path,
        globs: &[String],
        on_change: impl Fn(&Path) + Send + Sync + 'static,
    ) -> Result<Self> {
        let root = follow_symlinks(root).target;
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for glob in globs {
            match glob.strip_prefix('!') {
                Some(glob) => excluded.push(Pattern::new(&root, glob)?),
                None => included.push(Pattern::new(&root, glob)?),
            }
        }
        let (folders, events) = Folders::for_trees();
        let degraded = folders.degraded.subscribe();
        let ignores = Ignores::new(root.clone());
        let mut tree =
            Tree { root, included, excluded, ignores, folders, versions: Versions::default() };
        tree.rescan();
        let tree = Arc::new(Mutex::new(tree));
        events::spawn(&tree, events, on_change)
            .map_err(|cause| Error::io("start a thread to watch files", &cause))?;
        Ok(Self { _tree: tree, degraded })
    }

    /// Why changes are noticed late or not at all, and how to cure that.
    pub fn degraded(&self) -> Option<String> {
        self.degraded.borrow().clone()
    }

    /// Waits for a value of [`Self::degraded`] that this method has not returned yet, including
    /// one from the start. It is safe to cancel.
    pub async fn next_degradation(&mut self) -> String {
        let _ = self.degraded.changed().await;
        self.degraded().unwrap_or_default()
    }

    #[cfg(test)]
    pub fn watches(&self, folder: &Path) -> bool {
        events::lock(&self._tree).folders.contains(folder)
    }

    /// Delivers `event` as if the system had sent it.
    #[cfg(test)]
    pub fn inject(&self, event: notify::Result<Event>) {
        events::lock(&self._tree).folders.sender.send(event).unwrap();
    }
}

struct Tree {
    root: PathBuf,
    included: Vec<Pattern>,
    excluded: Vec<Pattern>,
    ignores: Ignores,
    folders: Folders,
    versions: Versions,
}

/// What a walk of the tree found.
#[derive(Default)]
struct Scan {
    folders: HashSet<PathBuf>,
    /// One matching file from each folder that has any.
    matches: Vec<PathBuf>,
}

impl Handler for Tree {
    fn on_event(&mut self, event: &Event) -> Vec<PathBuf> {
        if event.need_rescan() {
            // Any folder may have been replaced while events were dropped.
            self.folders.retain(|_| false);
            return self.missed_changes();
        }
        event.paths.iter().flat_map(|path| self.changes_at(path, event)).collect()
    }

    fn on_error(&mut self, error: &notify::Error) -> Vec<PathBuf> {
        if self.folders.handle_error(error) { self.missed_changes() } else { Vec::new() }
    }
}

impl Tree {
    /// After events were lost, finds a folder in which a matching file has changed.
    fn missed_changes(&mut self) -> Vec<PathBuf> {
        let before = std::mem::take(&mut self.versions);
        self.rescan();
        Vec::from_iter(self.versions.first_difference(&before))
    }

    fn changes_at(&mut self, path: &Path, event: &Event) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        if self.folders.is_unwanted(path) {
            return changed;
        }
        let was_folder = self.folders.contains(path)
            || matches!(
                event.kind,
                EventKind::Create(CreateKind::Folder) | EventKind::Remove(RemoveKind::Folder)
            );
        if was_folder && is_replacement(event) {
            self.folders.forget_if_replaced(event, path);
            self.ignores.forget(path);
            // Moving a folder away sends no events for the files in it.
            changed = self.versions.remove_folders(path);
            // The root's parent is not watched, so a new root would go unseen without a rescan.
            if self.root.starts_with(path) {
                changed.extend(self.rescan());
            }
        }
        // Its rules reach only below its own folder, so a checkout of many costs about one scan.
        if let Some(folder) = path.parent().filter(|_| path.ends_with(GITIGNORE))
            && self.ignores.reread(folder)
            && self.folders.contains(folder)
        {
            let scan = self.scan(vec![folder.to_owned()]);
            self.folders.retain_below(folder, |below| scan.folders.contains(below));
        }
        match fs::symlink_metadata(path) {
            Ok(meta) if meta.is_dir() && self.folders.contains(path) => {}
            Ok(meta) if meta.is_dir() => changed.extend(self.scan(vec![path.to_owned()]).matches),
            _ if !self.matches(path, Entry::File) => {}
            Ok(meta) => {
                if self.versions.update(path, Version::of(&meta)) || !is_metadata(event) {
                    changed.push(path.to_owned());
                }
            }
            // What is gone may have been an ignored folder.
            Err(_) if was_folder || !self.matches(path, Entry::Folder) => {}
            Err(_) => {
                self.versions.remove(path);
                changed.push(path.to_owned());
            }
        }
        changed
    }

    /// Brings the watches in line with the disk and its `.gitignore` files, and returns
    /// a matching file from each folder.
    fn rescan(&mut self) -> Vec<PathBuf> {
        self.ignores = Ignores::new(self.root.clone());
        // Each walk starts at the deepest folder that holds both the root and the glob's base, so
        // that the base is seen when it is created or replaced.
        let top = |pattern: &Pattern| {
            let mut above = self.root.ancestors();
            above.find(|top| pattern.base.starts_with(top) && top.is_dir()).map(Path::to_owned)
        };
        let scan = self.scan(self.included.iter().filter_map(top).collect());
        self.folders.retain(|folder| scan.folders.contains(folder));
        scan.matches
    }

    /// Watches the wanted folders among `pending` and below. Each is listed only once it is
    /// watched, so a file that appears meanwhile shows either in the listing or as an event.
    fn scan(&mut self, mut pending: Vec<PathBuf>) -> Scan {
        let mut scan = Scan::default();
        while let Some(folder) = pending.pop() {
            if !self.should_watch(&folder) || !scan.folders.insert(folder.clone()) {
                continue;
            }
            self.folders.add(&folder);
            let mut first_match = None;
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(path);
                } else if self.matches(&path, Entry::File)
                    && let Ok(metadata) = entry.metadata()
                {
                    self.versions.add_if_unknown(&path, Version::of(&metadata));
                    first_match.get_or_insert(path);
                }
            }
            scan.matches.extend(first_match);
        }
        scan
    }

    fn should_watch(&mut self, folder: &Path) -> bool {
        self.included.iter().any(|pattern| {
            pattern.base.starts_with(folder)
                || pattern.may_match_below(folder)
                    && !self.excluded.iter().any(|excluded| excluded.matches_all_below(folder))
                    && !self.ignores.is_ignored_below(&pattern.base, folder, Entry::Folder)
        })
    }

    fn matches(&mut self, path: &Path, entry: Entry) -> bool {
        let mut matching = self.included.iter().filter(|pattern| pattern.matches(path));
        matching.any(|pattern| !self.ignores.is_ignored_below(&pattern.base, path, entry))
            && !self.excluded.iter().any(|pattern| pattern.matches(path))
    }
}
