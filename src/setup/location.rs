//! A place in a client's file for taskward's server or hooks, whatever the file's format.

use std::{fmt, path::PathBuf};

use super::{
    Action, BaseDirs, Client, Scope, codex, file::File, hooks, json, program::Program, servers,
};
use crate::error::Result;

/// The two things that can be registered with a client.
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

pub struct Location {
    pub client: Client,
    pub scope: Scope,
    pub part: Part,
    pub path: PathBuf,
}

impl Location {
    /// Every place in which `client` may have an entry for taskward, the server's places first.
    pub fn all(client: Client, scope: Scope, base_dirs: &BaseDirs) -> Vec<Self> {
        // Codex reads a project's own files only once it trusts that project.
        let scope = if client == Client::Codex { Scope::User } else { scope };
        let (servers, hooks) = match scope {
            Scope::Project => client.project_files(base_dirs),
            Scope::User => client.user_files(base_dirs),
        };
        let at = |part, path| Self { client, scope, part, path };
        let servers = servers.into_iter().map(|path| at(Part::Server, path));
        servers.chain(hooks.map(|path| at(Part::Hooks, path))).collect()
    }

    /// Whether the client is known to read this file if it begins with a byte order mark.
    pub fn allows_bom(&self) -> bool {
        self.is_toml() || matches!(self.client, Client::Claude | Client::Vscode)
    }

    fn is_toml(&self) -> bool {
        (self.part, self.client) == (Part::Server, Client::Codex)
    }

    /// The text of `file` with an entry here that runs `program`.
    pub fn add(&self, file: &File, program: Program, action: Action) -> Result<String> {
        if !self.is_toml() {
            json::check_readable(file, self.client)?;
        }
        match (self.part, self.client) {
            (Part::Server, Client::Codex) => codex::add(file, program),
            (Part::Server, client) => servers::add(file, client, program),
            (Part::Hooks, client) => {
                hooks::add(file, client, program, action == Action::AddWithGuard)
            }
        }
    }

    /// The text of `file` without taskward's entry here.
    pub fn remove(&self, file: &File, program: Program) -> Result<String> {
        match (self.part, self.client) {
            (Part::Server, Client::Codex) => codex::remove(file),
            (Part::Server, client) => servers::remove(file, client),
            (Part::Hooks, client) => hooks::remove(file, client, program),
        }
    }

    /// The programs that taskward's entries here run now.
    pub fn programs(&self) -> Result<Vec<String>> {
        let file = File::read(&self.path)?;
        match (self.part, self.client) {
            (Part::Server, Client::Codex) => codex::program(&file).map(Vec::from_iter),
            (Part::Server, client) => servers::program(&file, client).map(Vec::from_iter),
            (Part::Hooks, client) => hooks::programs(&file, client),
        }
    }
}
