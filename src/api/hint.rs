//! What a caller should do next, and the words for that.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Operation, Wake, check::Check, ensure::Ensure, input::Input, list::List, logs::Logs, run::Run,
    stop::Stop, wait::Wait,
};
use crate::{
    error::{Error, excerpt},
    task::Name,
    text::some_of,
};

/// Who reads an answer. An agent is told of tools and arguments, a person of commands and flags.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Audience {
    #[default]
    Agent,
    Person,
}

/// How the caller can learn of a job's end after its turn is over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WakeRoute {
    #[default]
    None,
    /// `task_wait` answers with an MCP task.
    McpTask,
    Keeper(Wake),
    /// The caller is a shell, which can simply wait.
    Shell,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hint {
    // A start.
    NeverStarted,
    StillWaiting {
        what: Option<String>,
    },
    StuckOnError,
    ExitedInstead {
        may_be_in_background: bool,
    },
    /// `folders` is the `PATH`, and empty where that is not known.
    ProgramNotFound {
        program: Option<String>,
        folders: Vec<PathBuf>,
    },
    PathNotFound {
        path: String,
        cwd: PathBuf,
    },
    InterpreterNotFound {
        script: String,
    },
    /// The project's environments, of which the run got none.
    PythonUnused {
        environments: Vec<String>,
        /// They are conda's, which have no `activate` of their own.
        is_conda: bool,
    },
    PythonBroken {
        environment: String,
    },
    PythonNeedsRunner(&'static str),
    OutputMayBeBuffered,
    DependencyAwaitsInput(Name),
    SameCommandRuns {
        name: Name,
        url: Option<String>,
    },
    NoListener,
    NeverReady,
    PortsClosed(Vec<u16>),
    /// They have answered only with 503.
    PortsUnavailable(Vec<u16>),
    /// The origins of HTTP servers that listen and have not answered.
    ServersSilent(Vec<String>),
    /// `task` is a name and a project, unless the caller may not know them.
    UrlOfOtherTask {
        url: String,
        task: Option<(Name, PathBuf)>,
    },
    DependencyMoved(Name),
    /// `task` gives `variable` only while it listens.
    VariableEmpty {
        variable: String,
        task: Name,
    },
    /// The answer shows one of the `members` that were ensured.
    Group {
        name: String,
        members: Vec<Name>,
    },
    RestartLoop {
        file: String,
    },
    RestartPending {
        what: String,
    },
    RestartBlocked(Name),
    InvalidTaskFile,
    RunsElsewhere {
        task: Name,
        host_name: Option<String>,
    },
    // A run that goes on.
    UnfinishedJob {
        is_queued: bool,
        wake: WakeRoute,
    },
    AwaitsInput,
    InEditor {
        name: &'static str,
        /// What to type in order to leave it.
        quit: Option<&'static str>,
    },
    InPager {
        name: &'static str,
    },
    InputUnread {
        bytes: usize,
    },
    // A stop.
    Survivors(Vec<(u32, String)>),
    MayStillRun(Vec<Leftover>),
    /// Others have started `tasks`, and `needed` are the dependencies that are left to them.
    LeftRunning {
        tasks: Vec<Name>,
        needed: Vec<Name>,
    },
    OwnedByOther {
        task: Name,
        owner: String,
    },
    // A list.
    UnreadableTask(Error),
    OlderTasksLeftOut(usize),
    OlderTasksOfHostLeftOut {
        count: usize,
        host: String,
    },
    HostSilent {
        tasks: Vec<String>,
        error: Error,
    },
    // Output.
    LogFilesDeleted,
    LogsElsewhere {
        host_name: Option<String>,
    },
    EarlierMatches,
    TimesAreOfFetching,
    LinesLimited(u32),
    // A check.
    NoService,
    NotRunning,
    RunAgain,
    CheckAgain,
    NeedsWait,
    NeedsNoPath,
    NeedsExistingPath,
    NeedsOkPattern,
    ReadLogs,
    MayRunOldCode,
    ErrorsLogged {
        first: String,
    },
    ErrorsOfOtherBrowser,
    NeedsCheckPaths,
    NeedsRestart,
    BrowserFailed,
    NeedsThirdParty,
    PageMayBeEmpty,
    LastEditWas(String),
    RepeatRequest,
    NoRebuild {
        file: String,
    },
    MoreProblems(usize),
}

/// Why a stop may have left something running.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Leftover {
    StopCommandFailed { task: Name, fault: String },
    StopCommandNotRun { task: Name, error: Error },
}

impl Audience {
    /// The name of an operation.
    pub fn tool<O: Operation>(self) -> String {
        match self {
            Self::Agent => O::TOOL.into(),
            Self::Person => format!("`taskward {}`", O::TOOL.trim_start_matches("task_")),
        }
    }

    /// The name of an operation's argument.
    pub fn argument(self, name: &str) -> String {
        match self {
            Self::Agent => name.into(),
            Self::Person => format!("--{}", name.replace('_', "-")),
        }
    }

    #[rustfmt::skip]
    pub fn word(self, hint: &Hint) -> String {
        let (ensure, run, stop) = (self.tool::<Ensure>(), self.tool::<Run>(), self.tool::<Stop>());
        let (list, logs, wait) = (self.tool::<List>(), self.tool::<Logs>(), self.tool::<Wait>());
        let (input, check) = (self.tool::<Input>(), self.tool::<Check>());
        let [force, all, tail, grep, path, wait_secs, pty, ready_log] =
            ["force", "all", "tail", "grep", "path", "wait_secs", "pty", "ready_log"].map(|name| self.argument(name));
        let (until_ready, cursor, no_browser) = match self {
            Self::Agent => ("task_wait with until \"ready\"", "this cursor", "browser: false"),
            Self::Person => ("`taskward wait --until ready`", "the --cursor that --json shows", "--browser=false"),
        };
        match hint {
            Hint::NeverStarted => format!("It was never started; {ensure} starts it."),
            Hint::VariableEmpty { variable, task } => format!("{variable} is empty, since {task} is not listening; {ensure} starts it."),
            Hint::Group { name, members } => format!("{name} is the group of {}; {list} shows them all.", some_of(members.iter())),
            Hint::StillWaiting { what } => format!("Still waiting for {}; {until_ready} waits on.", what.as_deref().unwrap_or("a verdict")),
            Hint::StuckOnError => "It printed an error and has not come up; fix that, then ensure it again.".into(),
            Hint::ExitedInstead { may_be_in_background: true } => format!("It exited with 0; if it went into the background, run it in the foreground instead, and if it is meant to end, use {run}."),
            Hint::ExitedInstead { .. } => format!("It exited instead of staying up; {run} is for commands that end."),
            Hint::ProgramNotFound { program: Some(program), folders } => format!("{program} was not found {}; install it, or give its path.", on_path(folders)),
            Hint::ProgramNotFound { program: None, folders } => format!("Exit code 127 usually means that a program was not found {}.", on_path(folders)),
            Hint::PathNotFound { path, cwd } if !path.starts_with('/') => format!("{path} was not found; the command began in {}.", cwd.display()),
            Hint::PathNotFound { path, .. } => format!("{path} was not found; install it, or correct the path."),
            Hint::InterpreterNotFound { script } => format!("{script} exists, but its interpreter does not; look at its #! line, which must not end in a carriage return."),
            Hint::PythonUnused { environments, is_conda } => {
                let folder = match &environments[..] {
                    [only] => shlex::try_quote(only).unwrap_or_default(),
                    _ => "FOLDER".into(),
                };
                let prefix = if *is_conda { format!("conda run --no-capture-output -p {folder}") } else { format!(". {folder}/bin/activate &&") };
                format!("The project's Python ({}) was not used; if it should be, begin the command with `{prefix}`.", excerpt(&some_of(environments.iter()), 300))
            }
            Hint::PythonBroken { environment } => format!("The project's Python was not used, since {environment}/bin/python leads nowhere; make that environment again."),
            Hint::PythonNeedsRunner(tool) => format!("If {tool} keeps this project's Python, that was not used; begin the command with `{tool} run`."),
            Hint::DependencyAwaitsInput(name) => format!("It needs {name}, which seems to be waiting for input; {logs} shows its question, and {input} answers it."),
            Hint::OutputMayBeBuffered => format!("Nothing has matched {ready_log}, and it may be holding its output back on a pipe; {pty} cures that."),
            Hint::SameCommandRuns { name, url } => format!("The same command already runs here as {name}{}; use that task, unless you want two.", url.as_ref().map(|url| format!(", at {url}")).unwrap_or_default()),
            Hint::NoListener => format!("It listens on no port; {check} shows why."),
            Hint::NeverReady => "It listens on no port; if it is not meant to, wait for a pattern in its output instead.".into(),
            Hint::PortsClosed(ports) => format!("It no longer serves on port {}; {logs} may show why, and {ensure} with {force} restarts it.", join(ports.iter().map(u16::to_string), ", ")),
            Hint::PortsUnavailable(ports) => format!("Port {} still answers 503, and may be loading or broken; {logs} may show which.", join(ports.iter().map(u16::to_string), ", ")),
            Hint::ServersSilent(urls) => format!("{} listens but has not answered, and may be slow or hung; {check} shows which.", urls.join(", ")),
            Hint::UrlOfOtherTask { url, task: Some((name, project)) } => format!("{url} leads to the task {name} of {}; if this task was meant to serve there, give it another port.", project.display()),
            Hint::UrlOfOtherTask { url, task: None } => format!("{url} leads to something outside this project; if this task was meant to serve there, give it another port."),
            Hint::DependencyMoved(name) => format!("It was given a port that {name} has since left; {force} restarts it with the new one."),
            Hint::RestartLoop { file } => format!("It keeps restarting, last since {file} changed; if it writes that file, leave it out of watch."),
            Hint::RestartPending { what } => format!("This is still the old run, since the restart waits for {what}; {until_ready} waits on."),
            Hint::RestartBlocked(name) => format!("This is still the old run, since its dependency {name} failed before the restart; {logs} shows why."),
            Hint::RunsElsewhere { task, host_name } => format!("{task} runs in another {}, so its ports and pid are not those here; use it from there{}.", place(host_name.as_deref()), if host_name.is_some() { ", or stop it and start it here" } else { "" }),
            Hint::InvalidTaskFile => format!("The task file is invalid, so its last good definitions apply; {list} shows the error."),

            Hint::UnfinishedJob { is_queued, wake } => format!("{}; {}.", if *is_queued { "Queued, and it starts by itself" } else { "Still running" }, match wake {
                WakeRoute::None => format!("{wait} waits for its end, and nothing wakes you if you end your turn"),
                WakeRoute::Keeper(_) => "you may end your turn, since a message will tell you when it ends".into(),
                WakeRoute::Shell => format!("{wait} waits for its end"),
                WakeRoute::McpTask => format!("call {wait} with just its name and end your turn, to be woken when it ends"),
            }),
            Hint::AwaitsInput => format!("It seems to be waiting for input; answer with {input}."),
            Hint::InEditor { name, quit } => format!("It sits in the editor {name}; {} it, then run it so that it opens none, as with `git commit -m` or GIT_EDITOR=true.", quit.map_or(format!("{stop} ends"), |keys| format!("{input} with {keys:?} leaves"))),
            Hint::InPager { name } => format!("It sits in the pager {name}; {input} with \"q\" leaves it, and without {pty} it opens none."),
            Hint::InputUnread { bytes } => format!("It is not reading its input; {bytes} bytes are queued for it."),

            Hint::Survivors(processes) => format!("Still alive from this run: pid {}; {stop} or {ensure} ends them.", join(processes.iter().map(|(pid, name)| format!("{pid} ({name})")), ", ")),
            Hint::MayStillRun(causes) => format!("Something may still run, since {}.", excerpt(&join(causes.iter().map(Leftover::to_string), ", and "), 600)),
            Hint::LeftRunning { tasks, needed } => format!("Left running: {} (started by another command){}; `taskward down` stops everything.", names(tasks), if needed.is_empty() { String::new() } else { format!(" and {} (still needed)", names(needed)) }),
            Hint::OwnedByOther { task, owner } => format!("{task} runs on, since {owner} started it; a stop by name ends it."),

            Hint::UnreadableTask(error) => format!("A task is missing here: {error}."),
            Hint::OlderTasksLeftOut(count) => format!("{count} older ended tasks are left out; {all} lists them."),
            Hint::OlderTasksOfHostLeftOut { count, host } => format!("{count} older ended tasks on {host} are left out; {all} lists them."),
            Hint::HostSilent { tasks, error } => format!("Left out: {} ({error}).", excerpt(&tasks.join(", "), 200)),

            Hint::LogFilesDeleted => "Its log files were deleted; these last lines of both streams were kept.".into(),
            Hint::LogsElsewhere { host_name } => format!("Its log was written in another {}, and only the last lines of an ended run can be read here; TASKWARD_LOG_DIR can name a folder that both share.", place(host_name.as_deref())),
            Hint::EarlierMatches => format!("Only the last matches are shown; raise {tail}, or narrow {grep}."),
            Hint::TimesAreOfFetching => "The host has no taskward, so these are the times of fetching.".into(),
            Hint::LinesLimited(count) => format!("Only the last {count} lines can be shown."),

            Hint::NoService => format!("{ensure} starts one."),
            Hint::NotRunning => format!("It is not running; {ensure} starts it."),
            Hint::RunAgain => "Run it again.".into(),
            Hint::CheckAgain => format!("Check again, or give a longer {wait_secs}."),
            Hint::NeedsWait => format!("Give {wait_secs} above 0."),
            Hint::NeedsNoPath => format!("Leave {path} out."),
            Hint::NeedsExistingPath => format!("Give a {path} that exists."),
            Hint::NeedsOkPattern => format!("Read {logs}, or give the task an ok_pattern."),
            Hint::ReadLogs => format!("Read {logs}."),
            Hint::MayRunOldCode => format!("It may be running old code; {ensure} with {force} restarts it."),
            Hint::ErrorsLogged { first } => format!("It logged {first:?} all the same; {logs} has more."),
            Hint::ErrorsOfOtherBrowser => format!("A person's browser met this, and the check did not; edit again, or check with {cursor} to leave it behind."),
            Hint::NeedsCheckPaths => format!("Check with a {path} that uses it, or with {cursor} to leave it behind; check_paths in the task file are always requested."),
            Hint::NeedsRestart => format!("{ensure} restarts it with the change."),
            Hint::BrowserFailed => format!("`taskward doctor` says more; {no_browser} checks without one."),
            Hint::NeedsThirdParty => format!("If it cannot be reached from here, give the task an ignore_pattern, or check with {no_browser}."),
            Hint::PageMayBeEmpty => format!("If it is meant to be empty, check with {cursor}."),
            Hint::LastEditWas(file) => format!("The last edit was of {file}."),
            Hint::RepeatRequest => format!("Check after repeating that request, or with {cursor} to leave it behind."),
            Hint::NoRebuild { file } => format!("{file} set off no rebuild."),
            Hint::MoreProblems(count) => format!("At least {count} more are in {logs}."),
        }
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StopCommandFailed { task, fault } => {
                write!(f, "the stop_command of {task} {fault}")
            }
            Self::StopCommandNotRun { task, error } => {
                write!(f, "the stop_command of {task} was not run: {error}")
            }
        }
    }
}

fn names(names: &[Name]) -> String {
    excerpt(&join(names.iter().map(Name::to_string), ", "), 200)
}

fn place(host_name: Option<&str>) -> String {
    host_name.map_or("container or sandbox".into(), |name| format!("container or machine ({name})"))
}

fn on_path(folders: &[PathBuf]) -> String {
    match join(folders.iter().map(|it| it.display().to_string()), ":") {
        path if path.is_empty() => "on the task's PATH".into(),
        path => format!("on the task's PATH ({})", excerpt(&path, 400)),
    }
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
