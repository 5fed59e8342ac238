//! Tells a caller that a run did not get the project's Python.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::terminal_path;
use crate::{
    api::Hint,
    context::Call,
    keeper::python::{self, is_common_folder, is_environment, subfolders},
    store::Record,
    task::State,
    view::output,
};

/// These choose an environment themselves, or run the command somewhere else.
const RUNNERS: [&str; 14] = [
    "uv",
    "uvx",
    "poetry",
    "pdm",
    "pipenv",
    "hatch",
    "pixi",
    "conda",
    "micromamba",
    "tox",
    "nox",
    "docker",
    "podman",
    "ssh",
];
/// The files of tools that keep a project's environment outside of it.
const LOCK_FILES: [(&str, &str); 2] = [("poetry.lock", "poetry"), ("Pipfile.lock", "pipenv")];
const SKIPPED_FOLDERS: [&str; 5] = [".git", ".nox", ".tox", "node_modules", "target"];
/// Deep enough for `apps/api/.venv`.
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 2000;
const SEARCHED_LINES: usize = 40;

static PYTHON_PROGRAM: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"(?x-u) ^(?: (?:python|pip)[0-9.]* | \./[\w./-]+\.py | pytest | uvicorn | gunicorn | flask
        | fastapi | django-admin | celery | streamlit | jupyter | alembic | mkdocs | mypy )$",
    )
});

/// For the call that has started the run.
pub async fn hint(call: &Call, record: &Record) -> Option<Hint> {
    let (spec, words) = (record.spec(), python::words(record.spec()));
    let is_python = |word: &String| PYTHON_PROGRAM.as_ref().is_ok_and(|it| it.is_match(word));
    let chooses_itself = |word: &String| RUNNERS.contains(&&**word) || word.ends_with("activate");
    if words.iter().any(chooses_itself) || !(words.iter().any(is_python) || lacks_module(record)) {
        return None;
    }
    let path = terminal_path::of_run(call, &record.name, spec).await;
    if path.is_empty() {
        return None;
    }
    let shown = |dir: &Path| match dir.strip_prefix(&spec.cwd) {
        Ok(_) if dir == spec.cwd => ".".to_owned(),
        below => below.unwrap_or(dir).display().to_string(),
    };
    let used = path.iter().filter_map(|bin| bin.parent()).find(|dir| is_environment(dir));
    if let Some(own) = used.filter(|it| it.starts_with(&record.project)) {
        // An upgrade of Python leaves a link to nowhere, which a search of `PATH` passes over.
        let python = own.join("bin/python");
        let is_broken = python.is_symlink() && !python.exists();
        return is_broken.then(|| Hint::PythonBroken { environment: shown(own) });
    }
    let mut unused = python::candidates(spec, &record.project, &path);
    if unused.is_empty() {
        unused = environments_below(&record.project);
    }
    if !unused.is_empty() {
        let is_conda = unused.iter().all(|it| python::is_conda(it));
        let environments = unused.iter().map(|it| shown(it)).collect();
        return Some(Hint::PythonUnused { environments, is_conda });
    }
    let has = |file| [&spec.cwd, &record.project].iter().any(|dir| dir.join(file).exists());
    let (_, tool) = LOCK_FILES.into_iter().find(|(file, _)| has(*file))?;
    used.is_none().then_some(Hint::PythonNeedsRunner(tool))
}

/// This also shows a Python behind `make` or `npm run`.
fn lacks_module(record: &Record) -> bool {
    !matches!(record.state, State::Ready | State::Completed)
        && (output::excerpt_after(&[], record, None, SEARCHED_LINES).text)
            .is_some_and(|text| text.contains("No module named"))
}

/// Those at the least depth, outside of other repositories and worktrees.
fn environments_below(project: &Path) -> Vec<PathBuf> {
    let mut level = Vec::from_iter((!is_common_folder(project)).then(|| project.to_owned()));
    for _ in 0..MAX_DEPTH {
        level = level.iter().flat_map(|dir| subfolders(dir)).take(MAX_FOLDERS).collect();
        level.retain(|dir| {
            !SKIPPED_FOLDERS.iter().any(|name| dir.ends_with(name)) && !dir.join(".git").exists()
        });
        if level.iter().any(|dir| is_environment(dir)) {
            level.retain(|dir| is_environment(dir));
            return level;
        }
    }
    Vec::new()
}
