//! Drafting and checking a project's task file.

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use super::{Options, Supervisor};
use crate::{
    config::{self, Draft, TASK_FILE, TaskFile, Validated},
    error::{Error, Result},
    remote,
    task::Name,
};

impl Supervisor {
    /// Checks the task file, with the env files, directories and hosts that it names.
    pub(crate) fn validate(&self) -> Result<Validated> {
        let path = self.0.task_file(&self.project());
        config::validate(&path, &remote::known_hosts(&self.0.settings()?))?.ok_or_else(|| {
            Error::config(format!("there is no {}; `taskward init` writes one", path.display()))
        })
    }
}

/// Where a new task file belongs, and a draft of it from the files beside that.
pub fn draft_task_file(options: Options) -> Result<(PathBuf, Draft)> {
    let path =
        options.config.unwrap_or_else(|| options.project.unwrap_or_default().join(TASK_FILE));
    let whole_path = std::path::absolute(&path).map_err(|cause| write_failure(&path, &cause))?;
    Ok((path, config::draft(whole_path.parent().unwrap_or(&whole_path))))
}

/// Writes a task file that does not exist yet. Gives its absolute path and its tasks.
pub fn write_task_file(path: &Path, text: &str) -> Result<(PathBuf, Vec<Name>)> {
    let failure = |cause| write_failure(path, &cause);
    let whole_path = std::path::absolute(path).map_err(failure)?;
    let tasks: Vec<_> = TaskFile::parse(text, &whole_path)?.tasks.into_keys().collect();
    let mut file = File::create_new(path).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::invalid(format!(
            "{} exists, and is left as it is; `taskward init --print` shows a fresh draft",
            path.display()
        )),
        ErrorKind::NotFound => Error::invalid(format!(
            "the folder of {} does not exist; create it first",
            path.display()
        )),
        _ => failure(cause),
    })?;
    file.write_all(text.as_bytes()).map_err(|cause| {
        let _ = std::fs::remove_file(path);
        failure(cause)
    })?;
    Ok((whole_path, tasks))
}

fn write_failure(path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("write {}", path.display()), cause)
}
