//! Asking the user's shell which `PATH` its profile sets.

use std::{
    env,
    io::{Read, Seek},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::{
    os::{self, Terminal},
    task::Signal,
};

pub const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The same words in every kind of shell. A profile may print before and after them.
const QUESTION: &str = "echo; echo taskward-path; /usr/bin/env printenv PATH";
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// The shell starts from this and [`PASSED_ON`] alone, so its answer is the same for every caller.
const FIRST_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
const PASSED_ON: [&str; 8] =
    ["HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "ZDOTDIR", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"];

#[derive(Debug, PartialEq, Eq)]
pub enum NoAnswer {
    TooSlow,
    Failed,
}

/// The `PATH` of a terminal that is opened with `shell` in `directory`.
pub async fn path(shell: &Path, directory: &Path) -> Result<Vec<PathBuf>, NoAnswer> {
    let (shell, directory) = (shell.to_owned(), directory.to_owned());
    let asking = tokio::task::spawn_blocking(move || {
        let deadline = Instant::now() + TIME_LIMIT;
        // As a login shell, bash skips .bashrc, which is where version managers set themselves up.
        let script = match shell.ends_with("bash") {
            true => format!("exec \"$SHELL\" -i -c '{QUESTION}'"),
            false => QUESTION.into(),
        };
        match ask(&shell, &["-l", "-i", "-c", &script], &directory, deadline) {
            // An interactive profile may replace the shell, as with tmux.
            Err(NoAnswer::Failed) => ask(&shell, &["-l", "-c", QUESTION], &directory, deadline),
            outcome => outcome,
        }
    });
    asking.await.unwrap_or(Err(NoAnswer::Failed))
}

fn ask(
    shell: &Path,
    arguments: &[&str],
    directory: &Path,
    deadline: Instant,
) -> Result<Vec<PathBuf>, NoAnswer> {
    let failed = |_| NoAnswer::Failed;
    // A file rather than a pipe, which something that a profile starts could hold open.
    let mut output = tempfile::tempfile().map_err(failed)?;
    let mut command = Command::new(shell);
    command.args(arguments).current_dir(directory).env_clear();
    command.envs(PASSED_ON.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command.env("SHELL", shell).env("PATH", FIRST_PATH).env("TERM", "xterm");
    command.stdin(Stdio::null()).stdout(output.try_clone().map_err(failed)?).stderr(Stdio::null());
    os::isolate(&mut command, Terminal::None);
    let (mut child, mut no_answer) = (command.spawn().map_err(failed)?, NoAnswer::Failed);
    while child.try_wait().map_err(failed)?.is_none() {
        if Instant::now() > deadline {
            no_answer = NoAnswer::TooSlow;
            let _ = os::signal_group(child.id(), Signal::KILL.number());
        }
        thread::sleep(Duration::from_millis(2));
    }
    let mut bytes = Vec::new();
    output.rewind().map_err(failed)?;
    output.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).map_err(failed)?;
    let text = String::from_utf8_lossy(&bytes);
    let line = text.lines().skip_while(|line| !line.ends_with("taskward-path")).nth(1);
    Ok(env::split_paths(line.ok_or(no_answer)?).filter(|folder| folder.is_absolute()).collect())
}
