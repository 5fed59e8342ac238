//! The project's folders, as the readers look at them.

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use serde_json::Value;

use super::proposal::{Proposal, Role};
use crate::{
    config::{read_env_file, text},
    os::files::{is_executable, is_pipe},
};

/// No reader looks at more entries of one folder.
const MAX_ENTRIES: usize = 200;

pub struct Project<'a> {
    dir: &'a Path,
    is_installed: &'a dyn Fn(&str) -> bool,
    warnings: RefCell<IndexSet<String>>,
}

#[derive(Clone)]
pub struct Folder<'a> {
    pub project: &'a Project<'a>,
    /// From the project's root, and empty for the root itself.
    pub relative: String,
    /// The root's package manager installs its packages.
    pub is_workspace: bool,
}

impl<'a> Project<'a> {
    pub fn new(dir: &'a Path, is_installed: &'a dyn Fn(&str) -> bool) -> Self {
        Self { dir, is_installed, warnings: RefCell::default() }
    }

    pub fn root(&'a self) -> Folder<'a> {
        self.folder("")
    }

    pub fn folder(&'a self, relative: &str) -> Folder<'a> {
        Folder { project: self, relative: relative.into(), is_workspace: false }
    }

    pub fn warn(&self, warning: String) {
        self.warnings.borrow_mut().insert(warning);
    }

    pub fn into_warnings(self) -> impl Iterator<Item = String> {
        self.warnings.into_inner().into_iter()
    }
}

impl Folder<'_> {
    pub fn path(&self, file: &str) -> PathBuf {
        self.project.dir.join(self.name_of(file))
    }

    /// The path of `file` from the project's root.
    pub fn name_of(&self, file: &str) -> String {
        if self.relative.is_empty() { file.into() } else { format!("{}/{file}", self.relative) }
    }

    pub fn has(&self, file: &str) -> bool {
        self.path(file).exists()
    }

    pub fn first_of(&self, files: &[&'static str]) -> Option<&'static str> {
        files.iter().copied().find(|file| self.path(file).is_file())
    }

    /// The sorted names in the subfolder `dir`, without hidden ones and those that need quoting.
    pub fn list(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|it| it.file_name().into_string().ok()).collect();
        let is_plain = |c: char| c.is_alphanumeric() || "_-.@".contains(c);
        names.retain(|name| !name.starts_with(['.', '-']) && name.chars().all(is_plain));
        names.sort();
        names.truncate(MAX_ENTRIES);
        names
    }

    /// The text of a source. If it cannot be read, the user is told.
    pub fn read(&self, file: &str) -> Option<String> {
        let text = text::read(&self.path(file)).unwrap_or_else(|error| {
            self.leave_out(file, &error.message);
            None
        });
        // Text copied from a web page has no-break spaces, at which no shell splits words.
        Some(text::with_unix_line_ends(&text?).replace('\u{a0}', " "))
    }

    /// The text of a file that only gives hints, or nothing.
    pub fn peek(&self, file: &str) -> String {
        let text = text::read(&self.path(file)).unwrap_or_default().unwrap_or_default();
        text::with_unix_line_ends(&text).into_owned()
    }

    /// Reads JSON that may have comments and trailing commas.
    pub fn read_json(&self, file: &str) -> Option<Value> {
        let text = self.read(file)?;
        let parsed = jsonc_parser::parse_to_serde_value(&text, &Default::default());
        parsed
            .map_err(|cause| self.leave_out(file, &format!("it is not valid JSON ({cause})")))
            .ok()
    }

    pub fn leave_out(&self, what: &str, why: &str) {
        self.project.warn(format!("{} is left out: {why}", self.name_of(what)));
    }

    /// The folder's `.env`, unless a task could not start with it.
    pub fn env_file(&self) -> Option<String> {
        let path = Some(self.path(".env")).filter(|path| path.is_file() || is_pipe(path))?;
        if !is_pipe(&path) {
            read_env_file(&path).map_err(|error| self.leave_out(".env", &error.message)).ok()?;
        }
        Some(self.name_of(".env"))
    }

    /// Whether a task in this folder would find `program`.
    pub fn can_run(&self, program: &str) -> bool {
        if program.contains('/') {
            return is_executable(&self.path("").join(program));
        }
        let own = self.path("");
        let mut folders = own.ancestors().take_while(|it| it.starts_with(self.project.dir));
        let is_in = |dir: &Path| {
            ["node_modules/.bin", ".venv/bin"]
                .iter()
                .any(|bin| dir.join(bin).join(program).exists())
        };
        folders.any(is_in) || (self.project.is_installed)(program)
    }

    /// The service that this folder stands for. It is called `name` at the root, and elsewhere as
    /// the folder is.
    pub fn main_service(&self, source: &str, name: &str, command: impl Into<String>) -> Proposal {
        let own = self.relative.rsplit('/').next().filter(|it| !it.is_empty());
        Proposal {
            name: own.unwrap_or(name).into(),
            ..self.task(source, name, command, Role::Service)
        }
    }

    pub fn task(
        &self,
        source: &str,
        name: &str,
        command: impl Into<String>,
        role: Role,
    ) -> Proposal {
        let prefix = self.relative.rsplit('/').next().filter(|it| !it.is_empty());
        let command = command.into();
        Proposal {
            name: prefix.map_or(name.into(), |prefix| format!("{prefix}:{name}")),
            source: self.name_of(source),
            cwd: self.relative.clone(),
            is_workspace: self.is_workspace,
            runs: command.clone(),
            command,
            role,
            ..Proposal::default()
        }
    }
}
