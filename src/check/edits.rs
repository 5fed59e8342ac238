//! The files that have changed since a run started.

use std::{
    cmp::Reverse,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use ignore::{DirEntry, WalkBuilder};

use crate::{task::Timestamp, watch::change_time};

const LONGEST_SEARCH: Duration = Duration::from_millis(400);
const MAX_EDITS: usize = 64;

/// What tools write, in case no `.gitignore` says so.
#[rustfmt::skip]
const OUTPUT_FOLDERS: &[&str] = &[
    ".git", ".next", ".nuxt", ".svelte-kit", ".turbo", ".venv", "__pycache__", "dist", "node_modules", "target", "venv",
];
const OUTPUT_EXTENSIONS: &[&str] =
    &["db", "db-shm", "db-wal", "log", "pid", "pyc", "sqlite", "sqlite3", "swp", "tsbuildinfo"];

/// Programs that read their source once, and that source's extensions.
#[rustfmt::skip]
const LANGUAGES: &[(&[&str], &[&str])] = &[
    (&["python", "uvicorn", "gunicorn", "flask", "celery"], &["py"]),
    (&["node", "nodemon", "npm", "bun", "deno", "tsc", "tsx"], &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"]),
    (&["cargo"], &["rs"]),
    (&["go", "air"], &["go"]),
    (&["java", "mvn", "gradle", "gradlew"], &["java", "kt", "scala"]),
    (&["dotnet"], &["cs", "fs"]),
];

#[derive(Debug, Clone)]
pub struct Edit {
    pub path: PathBuf,
    pub at: Timestamp,
}

#[derive(Default)]
pub struct Edits {
    /// Newest first.
    pub files: Vec<Edit>,
    /// The last change of any kind, a deletion too. After a search that was cut short, its start.
    pub latest: Option<Timestamp>,
    /// The extensions of the task's own languages.
    extensions: Vec<&'static str>,
}

impl Edits {
    /// Searches the task's directory, and then the rest of its project. This blocks.
    pub fn find(directory: &Path, project: &Path, since: Timestamp) -> Self {
        let (began, mut edits) = ((Instant::now(), Timestamp::now()), Self::default());
        let rest = (!project.starts_with(directory)).then(|| walk(project, Some(directory)));
        for entry in walk(directory, None).chain(rest.into_iter().flatten()) {
            if began.0.elapsed() > LONGEST_SEARCH {
                edits.latest = edits.latest.max(Some(began.1));
                break;
            }
            let Ok(metadata) = fs::metadata(entry.path()) else { continue };
            let at = change_time(&metadata);
            if at > since {
                edits.latest = edits.latest.max(Some(at));
                edits
                    .files
                    .extend(metadata.is_file().then(|| Edit { path: entry.into_path(), at }));
            }
        }
        edits.files.sort_by_key(|edit| Reverse(edit.at));
        edits.files.truncate(MAX_EDITS);
        edits
    }

    /// Takes the task's languages from the names or paths of its programs.
    pub fn learn_languages(&mut self, programs: impl Iterator<Item = String>) {
        for program in programs {
            let name = program.rsplit('/').next().unwrap_or_default();
            let name = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
            let known = LANGUAGES.iter().filter(|(programs, _)| programs.contains(&name));
            self.extensions.extend(known.flat_map(|(_, extensions)| *extensions));
        }
    }

    /// The newest edit of a file in the task's own directory and language.
    pub fn of_source(&self, directory: &Path) -> Option<&Edit> {
        self.files.iter().find(|edit| {
            edit.path.starts_with(directory) && has_extension(&edit.path, &self.extensions)
        })
    }
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().and_then(OsStr::to_str).is_some_and(|it| extensions.contains(&it))
}

fn walk(root: &Path, except: Option<&Path>) -> impl Iterator<Item = DirEntry> + use<> {
    let except = except.map(Path::to_owned);
    let is_wanted = move |entry: &DirEntry| {
        !OUTPUT_FOLDERS.iter().any(|name| entry.file_name() == *name)
            && !has_extension(entry.path(), OUTPUT_EXTENSIONS)
            && except.as_deref() != Some(entry.path())
    };
    // Outside a repository, the rules of a folder above are not meant for this project.
    let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    WalkBuilder::new(root)
        .hidden(false)
        .ignore(false)
        .git_global(false)
        .parents(is_in_repository)
        .require_git(is_in_repository)
        .filter_entry(is_wanted)
        .build()
        .flatten()
}
