//! Short names for projects, which differ even where their folders have the same name.

use std::{collections::HashSet, ffi::OsStr, path::Path};

use crate::store::files;

/// The label of `project`, which is one of `all`.
pub fn label(project: &Path, all: &[&Path]) -> String {
    let name = project.file_name().unwrap_or(project.as_os_str()).to_string_lossy();
    let namesakes: Vec<_> =
        all.iter().copied().filter(|it| it.file_name() == project.file_name()).collect();
    if namesakes.len() < 2 {
        return name.into_owned();
    }
    let branches: HashSet<_> = namesakes.iter().filter_map(|it| branch(it)).collect();
    match branch(project).filter(|_| branches.len() == namesakes.len()) {
        Some(branch) => format!("{name} ({branch})"),
        None => format!("{name} ({})", differing_part(project, &namesakes)),
    }
}

/// The branch that is checked out in the repository or the worktree that holds `project`.
fn branch(project: &Path) -> Option<String> {
    let root = project.ancestors().find(|it| it.join(".git").exists())?;
    let mut git = root.join(".git");
    if git.is_file() {
        git = root.join(files::read(&git).ok()??.strip_prefix("gitdir:")?.trim());
    }
    let head = files::read(&git.join("HEAD")).ok()??;
    let branch = head.trim().strip_prefix("ref: refs/heads/")?;
    // A repository that keeps its references in a table has this placeholder.
    (branch != ".invalid").then(|| branch.to_owned())
}

/// What is left of `project` without the folders at either end that all of `namesakes` share.
fn differing_part(project: &Path, namesakes: &[&Path]) -> String {
    let own: Vec<&OsStr> = project.iter().collect();
    let is_same = |(own, other): &(&&OsStr, &OsStr)| *own == other;
    let at_start = |it: &&Path| own.iter().zip(it.iter()).take_while(is_same).count();
    let at_end = |it: &&Path| own.iter().rev().zip(it.iter().rev()).take_while(is_same).count();
    let end = own.len() - namesakes.iter().map(at_end).min().unwrap_or(0);
    // The shortest path may have no folder of its own, and is then known by its parent.
    let start = namesakes.iter().map(at_start).min().unwrap_or(0).min(end.saturating_sub(1));
    own[start..end].iter().collect::<std::path::PathBuf>().display().to_string()
}
