//! `taskward setup`.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::json;

use super::{
    console::{Exit, say, show_hint},
    tasks::Session,
};
use crate::{
    error::{Error, Result},
    os, setup,
    setup::{Action, BaseDirs, Client, Edit, Part, Request, Scope},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The client to register with
    client: Client,
    /// Also add the hooks that tell a working agent when a task breaks
    #[arg(long)]
    hooks: bool,
    /// Also add those hooks with the guard, which checks the app after the agent's edits
    #[arg(long)]
    guard: bool,
    /// Edit your own files, for every project, instead of this project's
    #[arg(long)]
    user: bool,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Take out the server and the hooks
    #[arg(long)]
    remove: bool,
}

pub fn run(arguments: Arguments, session: Session) -> Result<Exit> {
    let Arguments { client, hooks, guard, user, dry_run, remove } = arguments;
    let action = match (remove, guard, hooks) {
        (true, ..) => Action::Remove,
        (_, true, _) => Action::AddWithGuard,
        (.., true) => Action::AddWithHooks,
        _ => Action::Add,
    };
    let scope = if user { Scope::User } else { Scope::Project };
    let base_dirs = base_dirs(session.supervisor.project())?;
    let program = program()?;
    let edits =
        setup::plan(Request { client, scope, action, base_dirs: &base_dirs, program: &program })?;
    if !dry_run {
        setup::apply(&edits)?;
    }

    let files =
        edits.iter().map(|it| json!({ "path": it.path().to_string_lossy(), "changed": parts(it) }));
    let answer = json!({ "program": program, "dry_run": dry_run, "files": Vec::from_iter(files) });
    session.console.show(&answer, |_| arguments.describe(&edits));
    Ok(Exit::Success)
}

impl Arguments {
    fn describe(&self, edits: &[Edit]) {
        let changed: Vec<_> = edits.iter().filter(|edit| !edit.changed.is_empty()).collect();
        if changed.is_empty() {
            let paths: Vec<_> = edits.iter().map(|edit| edit.path().to_string_lossy()).collect();
            let how = if self.remove { "not" } else { "already" };
            return say(format_args!("taskward is {how} registered in {}", paths.join(", ")));
        }
        let (verb, link) = match (self.remove, self.dry_run) {
            (false, false) => ("registered", "in"),
            (false, true) => ("would register", "in"),
            (true, false) => ("removed", "from"),
            (true, true) => ("would remove", "from"),
        };
        for edit in &changed {
            let (parts, path) = (parts(edit).join(" and the "), edit.path().display());
            say(format_args!("{verb} the {parts} {link} {path}"));
        }
        let adds_hooks = !self.remove && changed.iter().any(|it| it.changed.contains(&Part::Hooks));
        match self.client {
            _ if self.dry_run => {}
            Client::Codex if adds_hooks => {
                show_hint(Some("Restart codex, and trust the new hooks there."));
            }
            client => show_hint(Some(&format!("Restart {client} for this to take effect."))),
        }
    }
}

fn parts(edit: &Edit) -> Vec<String> {
    edit.changed.iter().map(Part::to_string).collect()
}

pub fn base_dirs(project: PathBuf) -> Result<BaseDirs> {
    let home = env::home_dir().filter(|home| home.is_absolute());
    let home = home.ok_or_else(|| Error::config("there is no home folder; set HOME"))?;
    Ok(BaseDirs { project, home, env: env::vars_os().collect() })
}

/// This program, by its link on `PATH` if it has one: a package manager keeps that across upgrades.
pub fn program() -> Result<PathBuf> {
    let own = os::installed_program().map_err(|cause| Error::io("find this program", &cause))?;
    Ok(program_on_path().filter(|found| is_same_file(found, &own)).unwrap_or(own))
}

/// What a shell would run for `taskward`.
pub fn program_on_path() -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    let mut candidates = env::split_paths(&folders).map(|folder| folder.join("taskward"));
    candidates.find(|path| path.is_absolute() && path.is_file())
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
