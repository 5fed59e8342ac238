//! `taskward completions`. The script asks this program at each Tab, so it knows the task names.

use std::{collections::BTreeSet, env, ffi::OsStr, io};

use clap::{Command, ValueEnum};
use clap_complete::{
    ArgValueCompleter, CompleteEnv, CompletionCandidate,
    env::{Bash, Elvish, EnvCompleter, Fish, Zsh},
};

use super::{
    console::{Exit, say},
    help, setup,
};
use crate::{
    error::Result,
    supervisor::{Options, Supervisor},
    task::Name,
};

/// Set by the script, to the name of its shell.
const VARIABLE: &str = "TASKWARD_COMPLETE";

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to print the script for
    shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    Elvish,
}

pub fn run(Arguments { shell }: Arguments) -> Result<Exit> {
    let completer: &dyn EnvCompleter = match shell {
        Shell::Bash => &Bash,
        Shell::Zsh => &Zsh,
        Shell::Fish => &Fish,
        Shell::Elvish => &Elvish,
    };
    let program = setup::program()?;
    let program = program.to_string_lossy();
    let _ =
        completer.write_registration(VARIABLE, "taskward", "taskward", &program, &mut io::stdout());
    if matches!(shell, Shell::Bash) {
        say(include_str!("completions.sh"));
    }
    Ok(Exit::Success)
}

/// Does not return if a script is asking. Must be called before a thread exists.
pub fn answer_shell() {
    let is_bash = env::var_os(VARIABLE).is_some_and(|shell| shell == "bash");
    let complete = move |typed: &OsStr| {
        let typed = typed.to_string_lossy().replace('\\', "");
        let names = task_names().unwrap_or_default().into_iter().map(|name| name.to_string());
        let matching = names.filter(|name| name.starts_with(&typed));
        let words = matching.map(|name| if is_bash { escape(&name) } else { name });
        words.map(CompletionCandidate::new).collect()
    };
    let with_names = |command: Command| {
        command.mut_args(|arg| match arg.get_id().as_str() {
            "name" | "names" | "job" if arg.is_positional() => {
                arg.add(ArgValueCompleter::new(complete))
            }
            _ => arg,
        })
    };
    let command = || {
        help::command().mut_subcommands(|it| if it.has_subcommands() { it } else { with_names(it) })
    };
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

fn task_names() -> Result<BTreeSet<Name>> {
    let typed = |flag: &str| env::args_os().skip_while(|word| word != flag).nth(1).map(Into::into);
    let options =
        Options { project: typed("--project"), config: typed("--config"), ..Options::default() };
    Supervisor::new(options)?.task_names()
}

/// Bash inserts a candidate as it is, and would also break the word at the colon of `web:dev`.
fn escape(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./".contains(c);
    name.chars().flat_map(|c| (!is_plain(c)).then_some('\\').into_iter().chain([c])).collect()
}
