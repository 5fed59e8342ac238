//! Follows a path through its symlinks, whether or not all of it exists.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// As many links as Linux follows before it reports a loop.
const MAX_LINKS: usize = 40;

/// How a path is reached.
#[derive(Default, PartialEq)]
pub struct Route {
    /// The symlinks on the way, each by its real place.
    pub links: Vec<PathBuf>,
    /// Where it leads, with no symlink left in it.
    pub end: PathBuf,
}

impl Route {
    pub fn to(path: &Path) -> Self {
        let mut route = Self::default();
        route.follow(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        route
    }

    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.end.pop()),
                _ => {
                    self.end.push(component);
                    if self.links.len() < MAX_LINKS
                        && let Ok(target) = fs::read_link(&self.end)
                    {
                        self.links.push(self.end.clone());
                        self.end.pop();
                        self.follow(&target);
                    }
                }
            }
        }
    }
}

/// The deepest folder above `path` that exists.
pub fn nearest_folder(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| folder.is_dir())
}
