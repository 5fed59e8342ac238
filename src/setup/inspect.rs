//! Finds where taskward is registered, and what is wrong there.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::{BaseDirs, Client, Part, Scope, location::Location};
use crate::{error::Error, os::files};

/// A registration, or a client's file that may hold one and cannot be read.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub client: Client,
    pub scope: Scope,
    pub part: Part,
    pub path: PathBuf,
    pub status: Status,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Status {
    /// It runs this program, which exists.
    Registered(PathBuf),
    /// It names a program that is gone or not executable.
    ProgramMissing(PathBuf),
    /// Whether this program is found depends on the client's `PATH` or variables.
    ProgramNotAbsolute(PathBuf),
    /// The error names the cause and the way out.
    Unparsable(Error),
}

/// The findings for every client, in the project and for the user.
pub fn inspect(base_dirs: &BaseDirs) -> Vec<Finding> {
    let mut findings = Vec::<Finding>::new();
    for &client in Client::value_variants() {
        for location in [Scope::Project, Scope::User]
            .map(|scope| Location::all(client, scope, base_dirs))
            .iter()
            .flatten()
        {
            for status in statuses(location) {
                let Location { scope, part, ref path, .. } = *location;
                let is_unparsable = matches!(status, Status::Unparsable(_));
                let repeats = |known: &Finding| {
                    known.path == *path
                        && known.status == status
                        && (known.part == part || is_unparsable)
                };
                if !findings.iter().any(repeats) {
                    findings.push(Finding { client, scope, part, path: path.clone(), status });
                }
            }
        }
    }
    findings
}

impl Finding {
    /// The command that makes this registration run the current program.
    pub fn setup_command(&self) -> String {
        let user = if self.scope == Scope::User { " --user" } else { "" };
        let hooks = if self.part == Part::Hooks { " --hooks" } else { "" };
        format!("taskward setup {}{user}{hooks}", self.client)
    }
}

fn statuses(location: &Location) -> Vec<Status> {
    let judge = |program: String| match Path::new(&program) {
        path if !path.is_absolute() => Status::ProgramNotAbsolute(program.into()),
        path if files::is_executable(path) => Status::Registered(program.into()),
        _ => Status::ProgramMissing(program.into()),
    };
    match location.programs() {
        Ok(programs) => programs.into_iter().map(judge).collect(),
        Err(error) => vec![Status::Unparsable(error)],
    }
}
