//! The login shell's `PATH`, for a client that was started from a desktop with a bare one.

use std::{
    env,
    io::{Read, Seek},
    path::{Path, PathBuf},
    process::{Command as Program, Stdio},
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use indexmap::IndexSet;

use crate::{
    keeper::project_bins,
    os::{self, Terminal},
    task::{Command, Signal, Spec},
};

const SHELL_TIMEOUT: Duration = Duration::from_secs(5);
/// Words after which a command follows.
const COMMAND_PREFIXES: [&str; 13] = [
    "exec", "env", "time", "nohup", "command", "if", "then", "elif", "else", "while", "until",
    "do", "!",
];
const BUILTINS: [&str; 24] = [
    "cd", "export", "source", "set", "unset", "exit", "trap", "read", "wait", "for", "case",
    "esac", "done", "fi", "eval", "ulimit", "umask", "local", "return", "break", "continue",
    "shift", "function", "disown",
];

/// The login shell's folders, if the command names a program that is in none of ours.
pub async fn needed_for(spec: &Spec, project: &Path) -> Vec<PathBuf> {
    static LOGIN_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();
    let own: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let bins = project_bins(&spec.cwd, project);
    let is_in =
        |dirs: &[PathBuf], program: &str| dirs.iter().any(|dir| dir.join(program).is_file());
    let is_missing = |program: &&str| match bins.iter().find(|bin| bin.join(program).is_file()) {
        // The scripts there run on whatever `node` the PATH has.
        Some(bin) => bin.ends_with(".bin") && !is_in(&own, "node"),
        None => !is_in(&own, program),
    };
    if !programs(&spec.command).iter().any(is_missing) {
        return Vec::new();
    }
    let lookup = || LOGIN_PATH.get_or_init(|| ask_login_shell().unwrap_or_default()).clone();
    tokio::task::spawn_blocking(lookup).await.unwrap_or_default()
}

/// The `PATH` of a run that this process has just started. Empty if the task may set its own.
pub async fn search_path(spec: &Spec, project: &Path) -> Vec<PathBuf> {
    if spec.sudo || spec.env.contains_key("PATH") || !spec.env_file.is_empty() {
        return Vec::new();
    }
    let mut folders: IndexSet<_> = project_bins(&spec.cwd, project).into_iter().collect();
    folders.extend(env::var_os("PATH").iter().flat_map(env::split_paths));
    folders.extend(needed_for(spec, project).await);
    folders.into_iter().collect()
}

/// The words that look like programs on the `PATH`. A wrong guess costs only a needless question.
fn programs(command: &Command) -> Vec<&str> {
    let words: Vec<&str> = match command {
        Command::Argv(words) => words.iter().take(1).map(String::as_str).collect(),
        Command::Shell(text) => simple_commands(text)
            .filter_map(|it| {
                it.split_whitespace()
                    .find(|word| !word.contains('=') && !COMMAND_PREFIXES.contains(word))
            })
            .collect(),
    };
    let is_name = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
    };
    words.into_iter().filter(|word| is_name(word) && !BUILTINS.contains(word)).take(32).collect()
}

/// Splits shell text at the operators that are not inside quotes.
fn simple_commands(text: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    text.split(move |c| {
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && ";&|(\n".contains(c)
    })
}

fn ask_login_shell() -> Option<Vec<PathBuf>> {
    // A file rather than a pipe, which something that a profile starts could hold open.
    let mut output = tempfile::tempfile().ok()?;
    let mut shell = Program::new(env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()));
    // Version managers set themselves up in the files of interactive shells.
    shell.args(["-l", "-i", "-c", "echo; echo taskward-path; /usr/bin/printenv PATH"]);
    shell.stdin(Stdio::null()).stdout(output.try_clone().ok()?).stderr(Stdio::null());
    os::isolate(&mut shell, Terminal::None);
    let (mut shell, began) = (shell.spawn().ok()?, Instant::now());
    while shell.try_wait().ok()?.is_none() {
        if began.elapsed() > SHELL_TIMEOUT {
            let _ = os::signal_group(shell.id(), Signal::KILL.number());
        }
        thread::sleep(Duration::from_millis(2));
    }
    let mut bytes = Vec::new();
    output.rewind().and_then(|()| output.take(1 << 20).read_to_end(&mut bytes)).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let path = text.lines().skip_while(|line| *line != "taskward-path").nth(1)?;
    Some(env::split_paths(path).filter(|dir| dir.is_absolute()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_are_the_first_words_of_simple_commands() {
        let command =
            Command::Shell("cd web && A=1 exec npm run dev 2>&1 | tee 'a;b c'; ./x".into());
        assert_eq!(programs(&command), ["npm", "tee"]);
    }
}
