//! The project's source files, and the files that have changed since a run started.

use std::{
    cmp::Reverse,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use ignore::{DirEntry, WalkBuilder};

use crate::{task::Timestamp, watch::change_time};

const MAX_EDITS: usize = 256;

/// What tools write, in case no `.gitignore` says so.
#[rustfmt::skip]
const OUTPUT_FOLDERS: &[&str] = &[
    ".angular", ".astro", ".cache", ".git", ".next", ".nuxt", ".output", ".parcel-cache", ".react-router", ".svelte-kit",
    ".turbo", ".venv", "__pycache__", "dist", "node_modules", "target", "venv",
];
const OUTPUT_EXTENSIONS: &[&str] = &[
    "db",
    "db-journal",
    "db-shm",
    "db-wal",
    "log",
    "pid",
    "pyc",
    "sqlite",
    "sqlite3",
    "swp",
    "tsbuildinfo",
];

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
/// What pages are made of, beside those languages and templates.
const PAGE_SOURCES: &[&str] =
    &["vue", "svelte", "astro", "md", "mdx", "css", "scss", "sass", "less", "json"];
const TEMPLATES: &[&str] =
    &["html", "njk", "liquid", "ejs", "pug", "hbs", "jinja", "j2", "erb", "twig"];
/// Parts of a path that show a file not to be part of the running program.
const NOT_RUN: &[&str] = &[
    ".d.ts",
    ".test.",
    ".spec.",
    "_test.",
    "/test_",
    "/tests.",
    "/conftest.",
    "/__tests__/",
    "/tests/",
    "/test/",
    "/e2e/",
];

#[derive(Debug, Clone)]
pub struct Edit {
    pub path: PathBuf,
    pub at: Timestamp,
    pub is_deletion: bool,
}

#[derive(Default)]
pub struct Edits {
    /// Newest first.
    pub files: Vec<Edit>,
    /// The last change of any kind. After a search that was cut short, its start.
    pub latest: Option<Timestamp>,
    /// The time ran out, so there may be more.
    pub is_incomplete: bool,
    /// Every source file that was found, changed or not, except tests.
    pub sources: Vec<PathBuf>,
    /// The folders to which something was added, or from which something was removed.
    pub changed_folders: Vec<PathBuf>,
    /// The extensions of the task's own languages.
    extensions: Vec<&'static str>,
}

impl Edits {
    /// Searches the task's directory, and then the rest of its project. This blocks.
    pub fn find(directory: &Path, project: &Path, since: Timestamp, deadline: Instant) -> Self {
        let (began, mut edits) = (Timestamp::now(), Self::default());
        let rest = (!project.starts_with(directory)).then(|| walk(project, Some(directory)));
        for path in walk(directory, None).chain(rest.into_iter().flatten()).map(DirEntry::into_path)
        {
            if Instant::now() > deadline {
                (edits.latest, edits.is_incomplete) = (edits.latest.max(Some(began)), true);
                break;
            }
            let Ok(metadata) = fs::metadata(&path) else { continue };
            let at = change_time(&metadata);
            if metadata.is_file() && is_source(&path, project) {
                edits.sources.push(path.clone());
            }
            if at > since {
                edits.latest = edits.latest.max(Some(at));
                if metadata.is_file() {
                    edits.files.push(Edit { path, at, is_deletion: false });
                } else {
                    edits.changed_folders.push(path);
                }
            }
        }
        edits.add(Vec::new());
        edits
    }

    pub fn add(&mut self, edits: Vec<Edit>) {
        self.files.extend(edits);
        self.files.sort_by_key(|edit| Reverse(edit.at));
        self.files.truncate(MAX_EDITS);
    }

    /// Takes the task's languages from the names or paths of its programs.
    pub fn learn_languages(&mut self, programs: impl Iterator<Item = String>) {
        for program in programs {
            // The Python of macOS runs as `Python`.
            let name = program.rsplit('/').next().unwrap_or_default().to_lowercase();
            let name = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
            let known = LANGUAGES.iter().filter(|(programs, _)| programs.contains(&name));
            self.extensions.extend(known.flat_map(|(_, extensions)| *extensions));
        }
    }

    pub fn is_in_own_language(&self, path: &Path) -> bool {
        has_extension(path, &self.extensions)
    }

    /// The edits of the files in `directory` that the task's own programs run, newest first.
    pub fn of_source<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a Edit> {
        self.files.iter().filter(move |edit| {
            edit.path.starts_with(directory)
                && self.is_in_own_language(&edit.path)
                && is_source(&edit.path, directory)
        })
    }

    /// The edits after `time`, newest first.
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = &Edit> {
        self.files.iter().take_while(move |edit| edit.at > time)
    }
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().and_then(OsStr::to_str).is_some_and(|it| extensions.contains(&it))
}

/// Whether `path`, which is in the folder `root`, may be part of a running app.
pub fn is_source(path: &Path, root: &Path) -> bool {
    let inner = format!("/{}", path.strip_prefix(root).unwrap_or(path).display());
    let is_code = LANGUAGES.iter().any(|(_, it)| has_extension(path, it));
    (is_code || is_template(path) || has_extension(path, PAGE_SOURCES))
        && !NOT_RUN.iter().any(|part| inner.contains(part))
}

pub fn is_template(path: &Path) -> bool {
    has_extension(path, TEMPLATES)
}

/// Whether it is a file that a tool reads at its start, such as `vite.config.js` or `.env.local`.
pub fn is_config(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    name.contains(".config.") || name == ".env" || name.starts_with(".env.")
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
