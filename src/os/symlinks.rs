//! Follows a path through its symlinks. Unlike `canonicalize`, this works when parts are missing.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// Linux follows this many links before it reports a loop.
const MAX_LINKS: usize = 40;

#[derive(Default)]
pub struct ResolvedPath {
    /// The real path of each symlink on the way.
    pub links: Vec<PathBuf>,
    /// The absolute path that is reached, with no symlink left in it.
    pub target: PathBuf,
}

pub fn follow_symlinks(path: &Path) -> ResolvedPath {
    let mut resolved = ResolvedPath::default();
    resolved.follow(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
    resolved
}

impl ResolvedPath {
    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.target.pop()),
                _ => {
                    self.target.push(component);
                    if self.links.len() < MAX_LINKS
                        && let Ok(destination) = fs::read_link(&self.target)
                    {
                        self.links.push(self.target.clone());
                        self.target.pop();
                        self.follow(&destination);
                    }
                }
            }
        }
    }
}
