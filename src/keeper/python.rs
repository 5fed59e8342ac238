//! Chooses the project's Python environment for a command. One is known by its files, not its name.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;

use crate::{os, task::Spec};

/// Of several environments in one folder, the first of these is the project's own.
const USUAL_NAMES: [&str; 3] = [".venv", "venv", "env"];
/// These bound the cost of a start in a huge folder, and with a script as the command.
const MAX_ENTRIES: usize = 1000;
const MAX_WORDS: usize = 200;

/// The environments that fit `spec` equally well. A task is given one only if it is alone.
///
/// `path` is the caller's `PATH`, which shows an environment that the user has activated.
pub fn candidates(spec: &Spec, project: &Path, path: &[PathBuf]) -> Vec<PathBuf> {
    let words = words(spec);
    let nearest = |start: &Path| {
        let dirs = start.ancestors().filter(|dir| *dir == spec.cwd || dir.starts_with(project));
        dirs.map(|dir| best_in(dir, path)).find(|found| !found.is_empty()).unwrap_or_default()
    };
    let of_paths = |names: &mut dyn Iterator<Item = &String>| {
        let paths =
            names.map(|name| path_clean::clean(spec.cwd.join(name))).filter(|it| it.exists());
        Vec::from_iter(IndexSet::<_>::from_iter(paths.flat_map(|it| nearest(&it))))
    };
    let mut found = of_paths(&mut words.windows(2).filter(|it| it[0] == "cd").map(|it| &it[1]));
    if found.is_empty() {
        found = nearest(&spec.cwd);
    }
    if found.is_empty() {
        // Such as `python backend/app.py` or `make -C backend`.
        found = of_paths(&mut words.iter());
    }
    found
}

/// The words of the command, also those within a quoted script, without the shell's operators.
pub fn words(spec: &Spec) -> Vec<String> {
    let text = spec.command.to_string();
    let quoted = shlex::split(&text).unwrap_or_else(|| vec![text]);
    let split = |word: &String| match spec.cwd.join(word).exists() {
        true => vec![word.clone()],
        false => word
            .split(|c: char| c.is_whitespace() || ";&|()=".contains(c))
            .map(Into::into)
            .collect(),
    };
    quoted.iter().flat_map(split).filter(|word| !word.is_empty()).take(MAX_WORDS).collect()
}

/// A virtual environment, or one of conda's.
pub fn is_environment(dir: &Path) -> bool {
    dir.join("pyvenv.cfg").is_file()
        || is_conda(dir)
        || (dir.ends_with(".venv") && dir.join("bin").is_dir())
}

pub fn is_conda(dir: &Path) -> bool {
    dir.join("conda-meta").is_dir()
}

/// The folders directly in `dir`, and the links there, by name.
pub fn subfolders(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten().take(MAX_ENTRIES);
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    let mut folders = Vec::from_iter(folders.map(|entry| entry.path()));
    folders.sort();
    folders
}

/// What lies in such a folder belongs to no project in particular, and may be another user's.
pub fn is_common_folder(dir: &Path) -> bool {
    dir.parent().is_none()
        || Some(dir) == env::home_dir().as_deref()
        || os::files::is_shared_dir(dir)
}

/// The one that is activated, or else one with a usual name, or else all.
fn best_in(dir: &Path, path: &[PathBuf]) -> Vec<PathBuf> {
    if is_common_folder(dir) {
        return Vec::from_iter(Some(dir.join(".venv")).filter(|it| is_environment(it)));
    }
    let activated =
        path.iter().filter_map(|bin| bin.parent()).filter(|it| it.parent() == Some(dir));
    let mut preferred = activated.map(Path::to_owned).chain(USUAL_NAMES.map(|name| dir.join(name)));
    if let Some(best) = preferred.find(|it| is_environment(it)) {
        return vec![best];
    }
    // `python -m venv .` makes the folder itself one.
    subfolders(dir).into_iter().chain([dir.to_owned()]).filter(|it| is_environment(it)).collect()
}
