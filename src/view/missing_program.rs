//! Which program a failed run could not find.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::output;
use crate::{
    api::Hint,
    store::Record,
    task::{Reason, State},
};

const NOT_FOUND_CODE: i32 = 127;
const SEARCHED_LINES: usize = 40;
/// How bash, dash, zsh, BusyBox and env say it. Only a plain name is taken into the hint.
static NOT_FOUND: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"(?x) command\ not\ found:\ (?<after>[\w./+@-]{1,100})$
        | :\ ['‘]?(?<before>[\w./+@-]{1,100})['’]?:\ (?:
            (?:command\ )?not\ found | No\ such\ file\ or\ directory
            | cannot\ execute:\ required\ file\ not\ found | \S+:\ bad\ interpreter:.*
        )$",
    )
});

/// `folders` is the run's `PATH`, or empty if the caller does not know it.
pub fn missing_program(record: &Record, folders: &[PathBuf]) -> Option<Hint> {
    let end = &record.ended_run(record.run).filter(|it| it.end.state == State::Failed)?.end;
    let cwd = &record.spec().cwd;
    let program = match &end.reason {
        Some(Reason::CannotRun { program, .. }) if !exists(program, cwd, folders) => {
            // Without the folders, the program may be there and have failed for another reason.
            Some(Some(program.clone()).filter(|it| it.contains('/') || !folders.is_empty())?)
        }
        _ if end.exit?.code() != Some(NOT_FOUND_CODE) => return None,
        _ => {
            let text = output::excerpt_after(&[], record, None, SEARCHED_LINES).text;
            let text = text.unwrap_or_default();
            if text.contains("error while loading shared libraries") {
                return None;
            }
            text.lines().rev().find_map(program_in)
        }
    };
    Some(match program {
        Some(script) if script.contains('/') && exists(&script, cwd, folders) => {
            Hint::InterpreterNotFound { script }
        }
        Some(path) if path.contains('/') => Hint::PathNotFound { path, cwd: cwd.clone() },
        program => {
            // If it is there after all, the command has set a `PATH` of its own.
            let is_there = program.as_ref().is_some_and(|it| exists(it, cwd, folders));
            Hint::ProgramNotFound { program, folders: if is_there { &[] } else { folders }.into() }
        }
    })
}

fn exists(program: &str, cwd: &Path, folders: &[PathBuf]) -> bool {
    match program.contains('/') {
        true => cwd.join(program).is_file(),
        false => folders.iter().any(|folder| cwd.join(folder).join(program).is_file()),
    }
}

fn program_in(line: &str) -> Option<String> {
    let found = NOT_FOUND.as_ref().ok()?.captures(line.trim_end())?;
    Some(found.name("after").or(found.name("before"))?.as_str().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shell_names_the_program() {
        for line in [
            "/usr/bin/bash: line 1: vite: command not found",
            "sh: 1: vite: not found",
            "zsh:1: command not found: vite",
            "/usr/bin/env: ‘vite’: No such file or directory",
            "env: vite: No such file or directory",
            "[web] bash: line 1: exec: vite: not found",
        ] {
            assert_eq!(program_in(line).as_deref(), Some("vite"), "{line}");
        }
        assert_eq!(program_in("error: the page: was not found"), None);
    }
}
