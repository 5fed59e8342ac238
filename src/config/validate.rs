//! Checking a task file together with all that it names.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use serde::Serialize;

use super::{env_file::read_env_file, task_file::TaskFile};
use crate::{error::Result, task::Name, text::some_of};

/// A task file without faults.
#[derive(Serialize)]
pub struct Validated {
    pub path: PathBuf,
    pub tasks: Vec<Name>,
    /// What it names and is not there. A task may yet make that, so it is no fault of the file.
    pub warnings: Vec<String>,
}

/// Checks the task file at `path`, if there is one, with its env files, directories and hosts.
pub fn validate(path: &Path, known_hosts: &BTreeSet<String>) -> Result<Option<Validated>> {
    let Some(text) = TaskFile::read_text(path)? else { return Ok(None) };
    let TaskFile { tasks } = TaskFile::parse(&text, path)?;
    let mut warnings = Vec::new();
    let directories: IndexSet<_> =
        tasks.values().filter(|spec| spec.host.is_none()).map(|spec| &spec.cwd).collect();
    for directory in directories.into_iter().filter(|directory| !directory.is_dir()) {
        let users = tasks.iter().filter(|(_, spec)| spec.cwd == *directory);
        warnings.push(missing("directory", directory, "cwd", users.map(|(name, _)| name)));
    }
    for file in tasks.values().flat_map(|spec| &spec.env_file).collect::<IndexSet<_>>() {
        if file.exists() {
            read_env_file(file)?;
        } else {
            let users = tasks.iter().filter(|(_, spec)| spec.env_file.contains(file));
            warnings.push(missing("file", file, "env_file", users.map(|(name, _)| name)));
        }
    }

    let hosts: IndexSet<_> = tasks.values().filter_map(|spec| spec.host.as_ref()).collect();
    for host in hosts.into_iter().filter(|host| !known_hosts.contains(*host)) {
        let users = tasks.iter().filter(|(_, spec)| spec.host.as_ref() == Some(host));
        warnings.push(missing("host", host.as_ref(), "host", users.map(|(name, _)| name)));
    }
    Ok(Some(Validated { path: path.to_owned(), tasks: tasks.into_keys().collect(), warnings }))
}

fn missing<'a>(
    kind: &str,
    path: &Path,
    key: &str,
    users: impl Iterator<Item = &'a Name>,
) -> String {
    let (path, users) = (path.display(), some_of(users));
    format!("there is no {kind} {path}; create it, or change the {key} of {users}")
}
