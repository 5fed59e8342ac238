//! Drafts a task file from what a project already says about how it runs.
//!
//! Each source has a reader, which proposes tasks for one folder. `select` then decides which of
//! them a bare `up` starts, and `render` writes the file.

mod cargo;
mod compose;
mod folder;
mod go;
mod launch_json;
mod make;
mod package_json;
mod procfile;
mod proposal;
mod python;
mod rails;
mod render;
mod select;
mod shell_text;
mod subfolders;

use std::{env, path::Path};

use folder::{Folder, Project};
use proposal::Proposal;

use crate::os::files::is_executable;

/// A commented task file.
#[derive(Debug, Clone)]
pub struct Draft {
    /// Always a valid task file.
    pub text: String,
    /// The names of the files that its tasks came from.
    pub sources: Vec<String>,
    /// What was left out or is not started, and why.
    pub warnings: Vec<String>,
}

const MAX_WARNINGS: usize = 10;

type Reader = fn(&Folder) -> Vec<Proposal>;

/// A source that says how the project is run comes before one from which that is only inferred.
const READERS: [Reader; 9] = [
    procfile::read,
    launch_json::read,
    rails::read,
    make::read,
    package_json::read,
    python::read,
    go::read,
    cargo::read,
    compose::read,
];

/// Drafts the task file for the project in `dir`.
pub fn draft(dir: &Path) -> Draft {
    let path = env::var_os("PATH").unwrap_or_default();
    draft_with(dir, &|program| env::split_paths(&path).any(|it| is_executable(&it.join(program))))
}

/// [`draft`], where `is_installed` tells whether a program is on the `PATH`.
pub fn draft_with(dir: &Path, is_installed: &dyn Fn(&str) -> bool) -> Draft {
    let project = Project::new(dir, is_installed);
    let root = project.root();
    let mut proposals = Vec::new();
    for folder in [root.clone()].into_iter().chain(subfolders::of(&root)) {
        proposals.extend(READERS.iter().flat_map(|read| read(&folder)));
    }
    let (text, sources) = render::file(&select::tasks(&project, proposals));
    Draft { text, sources, warnings: project.into_warnings().take(MAX_WARNINGS).collect() }
}
