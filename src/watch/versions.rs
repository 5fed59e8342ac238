//! Remembers which version of each matching file was seen last.
//!
//! The system sends the same event for `touch` and for `chmod`, and after an overflow it sends no
//! events at all. Comparing versions tells whether a file has really changed.

use std::{
    collections::{BTreeMap, HashMap},
    fs::Metadata,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

/// A hash of a file's size and modification time. Mode, owner and link count have no part in it.
#[derive(Clone, Copy, PartialEq)]
pub struct Version(u64);

impl Version {
    pub fn of(metadata: &Metadata) -> Self {
        Self(hash((metadata.len(), metadata.modified().ok())))
    }
}

/// For each folder in which a file has matched, its files by the hash of their path.
/// Keeping no paths of files keeps a keeper small when it watches a large tree.
#[derive(Default)]
pub struct Versions(BTreeMap<PathBuf, HashMap<u64, Version>>);

impl Versions {
    /// Records `version`, and returns whether it differs from the last one.
    pub fn update(&mut self, file: &Path, version: Version) -> bool {
        self.beside(file).insert(hash(file), version) != Some(version)
    }

    /// Leaves a known file as it is, since the event for its new version may still be queued.
    pub fn add_if_unknown(&mut self, file: &Path, version: Version) {
        self.beside(file).entry(hash(file)).or_insert(version);
    }

    pub fn remove(&mut self, file: &Path) {
        self.beside(file).remove(&hash(file));
    }

    /// Forgets the folders at and below `top`, and returns them.
    pub fn remove_folders(&mut self, top: &Path) -> Vec<PathBuf> {
        let folders = self.0.range(top.to_owned()..).map(|(folder, _)| folder);
        let mut removed: Vec<_> = folders.take_while(|it| it.starts_with(top)).cloned().collect();
        removed.retain(|folder| self.0.remove(folder).is_some());
        removed
    }

    /// A folder whose files are not the same in `other`.
    pub fn first_difference(&self, other: &Self) -> Option<PathBuf> {
        let mut folders = self.0.keys().chain(other.0.keys());
        folders.find(|folder| self.files_in(folder) != other.files_in(folder)).cloned()
    }

    fn files_in(&self, folder: &Path) -> Option<&HashMap<u64, Version>> {
        self.0.get(folder).filter(|files| !files.is_empty())
    }

    fn beside(&mut self, file: &Path) -> &mut HashMap<u64, Version> {
        self.0.entry(file.parent().unwrap_or(file).to_owned()).or_default()
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
