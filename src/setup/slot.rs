//! A place for taskward in a client's file, whatever that file's format.

use std::{fmt, path::PathBuf};

use super::{Client, Scope, codex, file::File, hooks, program::Program, servers};
use crate::error::Result;

/// One half of a registration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Server,
    Hooks,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Server => "server",
            Self::Hooks => "hooks",
        })
    }
}

pub struct Slot {
    pub client: Client,
    pub scope: Scope,
    pub part: Part,
    pub path: PathBuf,
}

impl Slot {
    /// The text of `file` with this slot running `program`.
    pub fn add(&self, file: &File, program: Program) -> Result<String> {
        match (self.part, self.client) {
            (Part::Server, Client::Codex) => codex::add(file, program),
            (Part::Server, client) => servers::add(file, client, program),
            (Part::Hooks, client) => hooks::add(file, client, program),
        }
    }

    /// The text of `file` with this slot empty.
    pub fn remove(&self, file: &File, program: Program) -> Result<String> {
        match (self.part, self.client) {
            (Part::Server, Client::Codex) => codex::remove(file),
            (Part::Server, client) => servers::remove(file, client),
            (Part::Hooks, client) => hooks::remove(file, client, program),
        }
    }

    /// The programs that this slot runs now.
    pub fn programs(&self) -> Result<Vec<String>> {
        let file = File::read(&self.path)?;
        match (self.part, self.client) {
            (Part::Server, Client::Codex) => codex::program(&file).map(Vec::from_iter),
            (Part::Server, client) => servers::program(&file, client).map(Vec::from_iter),
            (Part::Hooks, client) => hooks::programs(&file, client),
        }
    }
}
