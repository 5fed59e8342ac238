//! `taskward init`, `validate` and `schema`.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use console::style;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::json;

use super::{
    console::{Console, Exit, say, show_hint, warn},
    render::count,
    tasks::Session,
};
use crate::{
    config::{self, Settings, TASK_FILE, TaskFile},
    error::{Error, Result},
    remote,
    supervisor::Options,
    task::Name,
};

#[derive(clap::Args)]
pub struct Init {
    /// Print the draft instead of writing it
    #[arg(long)]
    print: bool,
}

#[derive(clap::Args)]
pub struct Validate {
    /// Also fail on a missing directory or env file
    #[arg(long)]
    strict: bool,
}

/// A task file without faults.
#[derive(Serialize)]
pub struct Validated {
    path: PathBuf,
    pub tasks: Vec<Name>,
    /// What it names and is not there. A task may yet make that, so it is no fault of the file.
    pub warnings: Vec<String>,
}

pub fn init(Init { print }: Init, options: Options, console: &Console) -> Result<Exit> {
    let path =
        options.config.unwrap_or_else(|| options.project.unwrap_or_default().join(TASK_FILE));
    let failure = |cause| Error::io(format_args!("write {}", path.display()), &cause);
    let whole_path = std::path::absolute(&path).map_err(failure)?;
    let draft = config::draft(whole_path.parent().unwrap_or(&whole_path));
    show_warnings(&draft.warnings);
    if print {
        console.show(&json!({ "text": draft.text }), |_| say(draft.text.trim_end()));
        return Ok(Exit::Good);
    }
    let tasks: Vec<_> = TaskFile::parse(&draft.text, &whole_path)?.tasks.into_keys().collect();
    let mut file = File::create_new(&path).map_err(|cause| match cause.kind() {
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
    file.write_all(draft.text.as_bytes()).map_err(|cause| {
        let _ = std::fs::remove_file(&path);
        failure(cause)
    })?;
    console.show(&json!({ "path": whole_path, "tasks": tasks, "sources": draft.sources }), |_| {
        if tasks.is_empty() {
            say(format_args!("wrote {} with an example, as no task was found", path.display()));
            return show_hint(Some("Add your tasks to it; then `taskward up` starts them."));
        }
        let sources = draft.sources.join(", ");
        say(format_args!("wrote {} from {sources}, with {}", path.display(), summary(&tasks)));
        show_hint(Some("Look it over; then `taskward up` starts the services."));
    });
    Ok(Exit::Good)
}

pub fn validate(Validate { strict }: Validate, session: Session) -> Result<Exit> {
    let project = session.supervisor.own_call(&session.caller)?.project;
    let path = session.supervisor.task_file(&project);
    let validated = examine(&path, &session.supervisor.settings()?)?.ok_or_else(|| {
        Error::config(format!("there is no {}; `taskward init` writes one", path.display()))
    })?;
    session.console.show(&validated, |it| {
        show_warnings(&it.warnings);
        say(format_args!("{} is valid, with {}", path.display(), summary(&it.tasks)));
    });
    Ok(if strict && !validated.warnings.is_empty() { Exit::Usage } else { Exit::Good })
}

fn show_warnings(warnings: &[String]) {
    let label = style("warning:").for_stderr().yellow().bold();
    warnings.iter().for_each(|warning| warn(format_args!("{label} {warning}")));
}

pub fn schema() -> Exit {
    say(format_args!("{:#}", config::json_schema()));
    Exit::Good
}

/// Checks the task file at `path`, if there is one, with its env files, directories and hosts.
pub fn examine(path: &Path, settings: &Settings) -> Result<Option<Validated>> {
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
            config::read_env_file(file)?;
        } else {
            let users = tasks.iter().filter(|(_, spec)| spec.env_file.contains(file));
            warnings.push(missing("file", file, "env_file", users.map(|(name, _)| name)));
        }
    }
    let known = remote::known_hosts(settings);
    let hosts: IndexSet<_> = tasks.values().filter_map(|spec| spec.host.as_ref()).collect();
    for host in hosts.into_iter().filter(|host| !known.contains(*host)) {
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

/// Such as "2 tasks: web, api".
pub fn summary(tasks: &[Name]) -> String {
    match tasks {
        [] => "no tasks".into(),
        _ => format!("{}: {}", count(tasks.len(), "task", "tasks"), some_of(tasks.iter())),
    }
}

fn some_of<'a>(mut names: impl Iterator<Item = &'a Name>) -> String {
    const MOST_SHOWN: usize = 12;
    let shown = names.by_ref().take(MOST_SHOWN).map(Name::as_str).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
