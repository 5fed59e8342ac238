//! Checking a task file together with all that it names.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::{env_file::read_env_file, environment::wanted_port, task_file::TaskFile};
use crate::{
    error::{Error, Result, error_at},
    os::files::is_pipe,
    task::{Name, Port},
    text::some_of,
};

/// A task file without faults.
#[derive(Serialize)]
pub struct Validated {
    pub path: PathBuf,
    pub tasks: Vec<Name>,
    /// What may keep a task from starting, and yet is no fault of the file, such as a missing folder.
    pub warnings: Vec<String>,
}

/// Checks the task file at `path`, if there is one, with its env files, directories and hosts.
pub fn validate(path: &Path, known_hosts: &BTreeSet<String>) -> Result<Option<Validated>> {
    let Some(text) = TaskFile::read_text(path)? else { return Ok(None) };
    let file = TaskFile::parse(&text, path)?;
    let tasks = &file.tasks;
    let mut warnings = Vec::new();
    let directories: IndexSet<_> =
        tasks.values().filter(|spec| spec.host.is_none()).map(|spec| &spec.cwd).collect();
    for directory in directories.into_iter().filter(|directory| !directory.is_dir()) {
        let users = tasks.iter().filter(|(_, spec)| spec.cwd == *directory);
        warnings.push(missing("directory", directory, "cwd", users.map(|(name, _)| name)));
    }
    let mut contents = HashMap::new();
    for path in tasks.values().flat_map(|spec| &spec.env_file).collect::<IndexSet<_>>() {
        let mut users = tasks
            .iter()
            .filter(|(_, it)| it.env_file.contains(path) && !it.optional_env_files.contains(path))
            .peekable();
        if path.exists() && !is_pipe(path) {
            contents.insert(path, read_env_file(path)?);
        } else if !path.exists() && users.peek().is_some() {
            warnings.push(missing("file", path, "env_file", users.map(|(name, _)| name)));
        }
    }

    let mut ports = IndexMap::<_, Vec<&Name>>::new();
    for (name, spec) in tasks {
        let env_files: Vec<_> = spec
            .env_file
            .iter()
            .map(|path| contents.get(path).cloned().unwrap_or_default())
            .collect();
        // A pipe is read only at a start, and may set any variable.
        let has_pipe = spec.env_file.iter().any(|path| is_pipe(path));
        if let Err(unknown) = file.check_task_variables(name, spec, &env_files) {
            match text.find(&unknown.variable) {
                _ if has_pipe => warnings.push(unknown.message),
                Some(offset) => return Err(error_at(path, &text, offset, &unknown.message)),
                None => return Err(Error::config(format!("an env file of {}", unknown.message))),
            }
        }
        match wanted_port(name, spec, &env_files) {
            Ok(Some(Port::Fixed(port))) => ports.entry((port, &spec.host)).or_default().push(name),
            Err(error) if !has_pipe && spec.host.is_none() => warnings.push(error.message),
            _ => {}
        }
    }
    for ((port, _), names) in ports.iter().filter(|(_, names)| names.len() > 1) {
        let names = some_of(names.iter());
        warnings
            .push(format!("{names} all have port {port}; to run them together, give each its own"));
    }

    let hosts: IndexSet<_> = tasks.values().filter_map(|spec| spec.host.as_ref()).collect();
    for host in hosts.into_iter().filter(|host| !known_hosts.contains(*host)) {
        let users = tasks.iter().filter(|(_, spec)| spec.host.as_ref() == Some(host));
        let users = some_of(users.map(|(name, _)| name));
        warnings.push(format!(
            "there is no host {host}; add [hosts.{host}] to config.toml, or change the host of {users}"
        ));
    }
    Ok(Some(Validated { path: path.to_owned(), tasks: file.tasks.into_keys().collect(), warnings }))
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
