//! Decides which paths `.gitignore` files exclude. Each file is read when it is first needed.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use ignore::gitignore::Gitignore;

pub const GITIGNORE: &str = ".gitignore";

#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    File,
    Folder,
}

pub struct Ignores {
    root: PathBuf,
    rules: HashMap<PathBuf, Rules>,
}

struct Rules {
    gitignore: Gitignore,
    /// What the file held, or nothing if there was none.
    text: Vec<u8>,
    /// As in git, the rules above a repository or worktree do not reach into it.
    is_repository: bool,
}

impl Ignores {
    pub fn new(root: PathBuf) -> Self {
        Self { root, rules: HashMap::new() }
    }

    /// Whether `path`, or a folder between it and `base`, is ignored.
    pub fn is_ignored_below(&mut self, base: &Path, path: &Path, entry: Entry) -> bool {
        let mut levels = path.ancestors().take_while(|level| *level != base);
        levels
            .any(|level| self.is_ignored(level, if level == path { entry } else { Entry::Folder }))
    }

    /// Forgets the rules at and below `top`, so that they are read again.
    pub fn forget(&mut self, top: &Path) {
        self.rules.retain(|folder, _| !folder.starts_with(top));
    }

    /// Reads the `.gitignore` of `folder` again. Says whether its rules may have changed.
    pub fn reread(&mut self, folder: &Path) -> bool {
        let rules = Rules::read(folder, &self.root);
        let is_same = self.rules.get(folder).is_some_and(|known| known.text == rules.text);
        if !is_same {
            self.rules.insert(folder.to_owned(), rules);
        }
        !is_same
    }

    fn is_ignored(&mut self, path: &Path, entry: Entry) -> bool {
        if is_never_source(path) {
            return true;
        }
        for folder in path.ancestors().skip(1) {
            let rules = self.rules.entry(folder.to_owned());
            let rules = rules.or_insert_with(|| Rules::read(folder, &self.root));
            let verdict = rules.gitignore.matched(path, entry == Entry::Folder);
            if !verdict.is_none() || rules.is_repository {
                return verdict.is_ignore();
            }
        }
        false
    }
}

impl Rules {
    fn read(folder: &Path, root: &Path) -> Self {
        let file = folder.join(GITIGNORE);
        // A file that ignores the task's own folder, such as `*` in a home folder, is not meant
        // for this project.
        let hides_root = |rules: &Gitignore| {
            let below = root.strip_prefix(folder).ok().filter(|_| root != folder);
            below.is_some_and(|below| rules.matched_path_or_any_parents(below, true).is_ignore())
        };
        let text = if file.is_file() { fs::read(&file).unwrap_or_default() } else { Vec::new() };
        let gitignore = if text.is_empty() { Gitignore::empty() } else { Gitignore::new(&file).0 };
        Self {
            gitignore: if hides_root(&gitignore) { Gitignore::empty() } else { gitignore },
            text,
            is_repository: folder.join(".git").exists(),
        }
    }
}

/// Git's own folder, and what editors and file managers write when a file is merely opened.
fn is_never_source(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_swap =
        name.starts_with('.') && [".swp", ".swo", ".swx"].iter().any(|end| name.ends_with(end));
    is_swap
        || name.starts_with(".#")
        || name.ends_with('~')
        || name == ".git"
        || name == ".DS_Store"
}
