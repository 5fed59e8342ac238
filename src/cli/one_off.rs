//! `taskward exec` and `taskward env`.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{self, ErrorKind, Write},
};

use super::{
    console::{Exit, show_hint},
    tasks::Session,
};
use crate::{
    error::{Error, Result},
    os,
    task::Command,
    text::some_of,
};

#[derive(clap::Args)]
pub struct Exec {
    /// The task whose directory, variables and ports the command gets
    #[arg(value_name = "TASK")]
    name: String,
    /// One word of shell text, or a program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct Env {
    /// Task name
    #[arg(value_name = "TASK")]
    name: String,
}

/// The command takes the place of this process, and so has its terminal, signals and exit status.
pub async fn exec(Exec { name, command }: Exec, session: Session<'_>) -> Result<Exit> {
    let command = match &command[..] {
        [text] => Command::Shell(text.clone()),
        _ => Command::Argv(command),
    };
    let environment =
        session.supervisor.environment_of(&session.caller, &name, Some(command)).await?;
    show_hint(environment.hint.as_deref());
    let command = environment.command()?;
    let program = command.get_program().display().to_string();
    let cause = os::replace_process(command);
    session.console.show_error(&Error::invalid(format!("cannot run {program}: {cause}")));
    // These are the statuses of a shell.
    Ok(Exit::Status(if cause.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}

pub async fn env(Env { name }: Env, session: Session<'_>) -> Result<Exit> {
    let environment = session.supervisor.environment_of(&session.caller, &name, None).await?;
    show_hint(environment.hint.as_deref());
    let variables = environment.declared();
    let as_text: BTreeMap<_, _> =
        variables.iter().map(|(name, it)| (name, it.to_string_lossy())).collect();
    session.console.show(&as_text, |_| {
        let (usable, others): (Vec<_>, Vec<_>) =
            variables.iter().partition(|(name, _)| is_shell_name(name));
        for (name, value) in usable {
            let _ = io::stdout().write_all(&export(name, value));
        }
        if !others.is_empty() {
            let names = some_of(others.iter().map(|(name, _)| format!("{name:?}")));
            show_hint(Some(&format!("A shell cannot set {names}; --json shows all variables.")));
        }
    });
    Ok(Exit::Success)
}

fn is_shell_name(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A line that sh, bash, zsh and fish all read alike. A backslash stands outside the quotes,
/// since fish takes it for an escape inside them.
fn export(name: &str, value: &OsStr) -> Vec<u8> {
    let mut line = format!("export {name}='").into_bytes();
    for &byte in value.as_encoded_bytes() {
        match byte {
            b'\'' | b'\\' => line.extend([b'\'', b'\\', byte, b'\'']),
            _ => line.push(byte),
        }
    }
    line.extend(b"'\n");
    line
}
