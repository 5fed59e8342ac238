//! The commands and their flags. Most flags are the fields of the requests themselves.

use std::{collections::BTreeMap, path::PathBuf};

use clap::{Args, Parser, Subcommand};

use super::{
    attach, check, completions, hook, logs, mcp, one_off, proxy, serve, setup, task_file, token, up,
};
use crate::{
    api::{Ensure, Input, List, Place, Run, Status, Stop, Wait},
    error::{Error, Result, excerpt},
    task,
};

/// Named, idempotent tasks for coding agents and the people beside them
#[derive(Parser)]
#[command(name = "taskward", version, max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON: the matching MCP tool's result, where there is one
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// The project, instead of the one that the current directory is in
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    pub project: Option<PathBuf>,
    /// The task file, instead of the project's tasks.toml
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    pub config: Option<PathBuf>,
}

// The order is that of `--help`, whose headings are in help.rs.
#[derive(Subcommand)]
pub enum Command {
    /// Start the tasks of tasks.toml in order, and follow their output
    Up(up::Arguments),
    /// Stop all of the project's tasks, dependants first
    Down(Down),
    /// Start a service unless it is running, and wait until it is ready
    Ensure(EnsureArguments),
    /// Start a job that outlives this shell
    Run(RunArguments),
    /// Run a command on this terminal, with a task's directory, variables and ports
    Exec(one_off::Exec),
    /// Start tasks in the background, unless they are running
    Start(Start),
    /// Stop tasks and every process that they started, dependants first
    Stop(StopArguments),
    /// Stop tasks and start them again, dependencies first
    #[command(mut_arg("names", |arg| arg.required(true).help("Task names")))]
    Restart(Several),
    /// Start again, in every project, the services that a shutdown or a crash took down
    Resume(up::Resume),
    /// List the project's tasks
    #[command(visible_aliases = ["ls", "ps"])]
    List(List),
    /// Show the tasks and their output on one screen, with keys to control them
    Tui,
    /// Show one task in detail
    Status(Status),
    /// Print a task's declared variables and ports, for a shell to eval
    Env(one_off::Env),
    /// Show or follow the output of tasks
    Logs(logs::Arguments),
    /// Say whether the latest edit broke a running service
    Check(check::Arguments),
    /// Wait for a task to end, and exit with its status
    #[command(mut_arg("wait_secs", |arg| arg.help("Longest wait, up to 3600 (default: no limit)")))]
    Wait(Wait),
    /// Send a line, EOF or a signal to a task
    Input(Input),
    /// Connect this terminal to a task
    Attach(attach::Arguments),
    /// Give each task a stable URL, such as http://web-shop.localhost:8276
    #[allow(rustdoc::bare_urls, reason = "this is the text of --help")]
    Proxy(proxy::Arguments),
    /// Draft a tasks.toml from a Procfile, package.json and the like
    Init(task_file::Init),
    /// Check the task file, its env files and its directories
    Validate(task_file::Validate),
    /// Print the task file's JSON Schema, for editors
    Schema,
    /// Register taskward with your coding clients
    Setup(setup::Arguments),
    /// Show where everything is, what is wrong, and how to mend it
    Doctor,
    /// Print a shell's completion script, which also completes task names
    Completions(completions::Arguments),
    /// Serve MCP on standard input and output
    Mcp(mcp::Arguments),
    /// Serve MCP over HTTP, and the dashboard
    Serve(serve::Arguments),
    /// Manage the tokens that `serve` admits
    Token(token::Arguments),
    /// Answer a hook of Claude Code, Codex or Gemini CLI
    Hook(hook::Arguments),
    /// Answer another machine's taskward on standard input and output
    #[command(hide = true)]
    Relay,
}

#[derive(Args)]
pub struct EnsureArguments {
    #[command(flatten)]
    request: Ensure,
    #[command(flatten)]
    invocation: Invocation,
}

#[derive(Args)]
pub struct RunArguments {
    /// A job of tasks.toml, to run to its end. The words after -- are then more arguments for it
    #[arg(conflicts_with = "name")]
    job: Option<String>,
    #[command(flatten)]
    request: Run,
    #[command(flatten)]
    invocation: Invocation,
}

#[derive(Args)]
struct Invocation {
    /// An extra environment variable
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// One word of shell text, or a program and its arguments
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    tasks: Several,
    #[command(flatten)]
    invocation: Invocation,
}

#[derive(Args)]
pub struct Several {
    /// Task names (default: every autostart task)
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Leave their dependencies alone: start none, and run no job
    #[arg(long)]
    no_deps: bool,
    /// Longest wait for the verdicts (default 25, 0 to 3600)
    #[arg(long, value_name = "SECS")]
    wait_secs: Option<f64>,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct StopArguments {
    #[command(flatten)]
    pub request: Stop,
    /// More task names
    #[arg(value_name = "MORE", conflicts_with = "all")]
    pub names: Vec<String>,
}

#[derive(Args)]
pub struct Down {
    /// Also forget them and delete their logs
    #[arg(long)]
    purge: bool,
    #[command(flatten)]
    place: Place,
}

impl EnsureArguments {
    pub fn into_request(self) -> Result<Ensure> {
        Ok(Ensure {
            env: self.invocation.env()?,
            command: self.invocation.command(),
            ..self.request
        })
    }
}

impl RunArguments {
    pub fn into_request(self) -> Result<Run> {
        if self.job.is_some() {
            let env = self.invocation.env()?;
            return Ok(Run {
                name: self.job,
                env,
                arguments: self.invocation.command,
                ..self.request
            });
        }
        let missing =
            || Error::invalid("give the command after --, as in `taskward run -- cargo test`");
        Ok(Run {
            env: self.invocation.env()?,
            command: self.invocation.command().ok_or_else(missing)?,
            ..self.request
        })
    }
}

impl Start {
    /// The names, and what is asked of each.
    pub fn into_request(self) -> Result<(Vec<String>, Ensure)> {
        let (env, command) = (self.invocation.env()?, self.invocation.command());
        let (names, request) = self.tasks.into_restart();
        Ok((names, Ensure { force: false, env, command, ..request }))
    }
}

impl Several {
    /// The names, and what is asked of each.
    pub fn into_restart(self) -> (Vec<String>, Ensure) {
        let Self { names, no_deps, wait_secs, place } = self;
        (names, Ensure { force: true, no_deps, wait_secs, place, ..Ensure::default() })
    }
}

impl Down {
    pub fn into_request(self) -> Stop {
        Stop { all: true, purge: self.purge, place: self.place, ..Stop::default() }
    }
}

impl Invocation {
    fn command(self) -> Option<String> {
        match &self.command[..] {
            [] => None,
            [text] => Some(text.clone()),
            _ => Some(task::Command::Argv(self.command).to_string()),
        }
    }

    /// The variables to set. `--env ''` gives an empty map, which clears those of an earlier call.
    fn env(&self) -> Result<Option<BTreeMap<String, String>>> {
        let split = |pair: &String| match pair.split_once('=') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => Err(Error::invalid(format!(
                "--env {:?} has no value; write NAME=VALUE",
                excerpt(pair, 40)
            ))),
        };
        let env =
            self.env.iter().filter(|pair| !pair.is_empty()).map(split).collect::<Result<_>>()?;
        Ok((!self.env.is_empty()).then_some(env))
    }
}
