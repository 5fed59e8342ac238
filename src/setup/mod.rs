//! Registers taskward with coding clients, by editing their own configuration files.
//!
//! [`plan`] reads and decides, [`apply`] writes and [`inspect`] reports; none of them prints.
//! An edit changes taskward's entries and leaves the rest of a file as it was.

mod client;
mod codex;
mod copy;
mod file;
mod hooks;
mod inspect;
mod json;
mod location;
mod program;
mod servers;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use client::{BaseDirs, Client, Scope};
pub use copy::{ProgramCopy, is_same_program};
pub use inspect::{Finding, Status, inspect};
pub use location::Part;

use self::{file::File, location::Location, program::Program};
use crate::error::{Error, Result};

/// The name that the server is registered under.
const NAME: &str = "taskward";

/// What `taskward setup` was asked to do.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub client: Client,
    pub scope: Scope,
    pub action: Action,
    pub base_dirs: &'a BaseDirs,
    /// The path of taskward. It is absolute, since a client started from a desktop has a bare
    /// `PATH`.
    pub program: &'a Path,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Add,
    AddWithHooks,
    /// The hooks, with `--guard`.
    AddWithGuard,
    /// Takes out the server and the hooks.
    Remove,
}

/// The planned new content of one file.
pub struct Edit {
    file: File,
    scope: Scope,
    /// The parts that change. It is empty if the file is already as it should be.
    pub changed: Vec<Part>,
}

impl Edit {
    pub fn path(&self) -> &Path {
        &self.file.path
    }
}

/// An edit for each file that `request` concerns. Writes nothing.
pub fn plan(request: Request) -> Result<Vec<Edit>> {
    let program = Program::new(request.program)?;
    let mut edits = Vec::<Edit>::new();
    for location in locations(request)? {
        // Gemini keeps servers and hooks in one file.
        let mut edit = match edits.pop_if(|edit| edit.file.path == location.path) {
            Some(edit) => edit,
            None => Edit {
                file: File::read(&location.path)?,
                scope: location.scope,
                changed: Vec::new(),
            },
        };
        let text = match request.action {
            Action::Remove => location.remove(&edit.file, program)?,
            action => location.add(&edit.file, program, action)?,
        };
        let loses_bom =
            request.action != Action::Remove && !location.allows_bom() && edit.file.drop_bom();
        if loses_bom || text != edit.file.text {
            edit.file.text = text;
            edit.changed.push(location.part);
        }
        edits.push(edit);
    }
    Ok(edits)
}

/// Replaces each changed file in one step, and none until all the new ones are on disk.
pub fn apply(edits: &[Edit]) -> Result<()> {
    let changed = edits.iter().filter(|edit| !edit.changed.is_empty());
    let staged: Vec<_> = changed.map(|edit| edit.file.stage(edit.scope)).collect::<Result<_>>()?;
    staged.into_iter().try_for_each(file::Staged::commit)
}

fn locations(Request { client, scope, action, base_dirs, .. }: Request) -> Result<Vec<Location>> {
    let (mut servers, hooks): (Vec<_>, Vec<_>) = Location::all(client, scope, base_dirs)
        .into_iter()
        .partition(|location| location.part == Part::Server);
    if matches!(action, Action::AddWithHooks | Action::AddWithGuard) && !client.has_hooks() {
        return Err(Error::invalid(format!(
            "taskward has hooks for claude, codex and gemini, not for {client}; leave out --hooks and --guard"
        )));
    }
    if action != Action::Remove {
        // Where a client has several files, prefer one with our entry, then one that exists.
        let has_entry =
            |location: &Location| location.programs().is_ok_and(|found| !found.is_empty());
        servers.sort_by_cached_key(|location| (!has_entry(location), !location.path.exists()));
        servers.truncate(1);
    }
    if action != Action::Add {
        servers.extend(hooks);
    }
    Ok(servers)
}
