//! The command line: the same operations as the tools, rendered for people or as JSON.

mod arguments;
mod attach;
mod check;
mod completions;
mod console;
mod doctor;
mod help;
mod hook;
mod logs;
mod mcp;
mod one_off;
mod proxy;
mod render;
mod serve;
mod server_flags;
mod setup;
mod task_file;
mod tasks;
mod token;
mod tui;
mod up;

use std::{env, process::ExitCode};

use arguments::{Arguments, Command};
use clap::{CommandFactory, FromArgMatches};
use console::{Console, Exit};

use crate::{
    error::{Error, Result},
    relay,
    supervisor::{Options, Supervisor},
};

/// Each of these threads holds a file or two. With more, a server's many waits that end at once
/// could use up its limit on open files.
const MAX_FILE_THREADS: usize = 32;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    completions::answer_shell();
    // The help is put together only for a command line that asks for it, or is wrong.
    let matches =
        Arguments::command().try_get_matches().or_else(|_| help::command().try_get_matches());
    let parsed = matches.and_then(|it| Arguments::from_arg_matches(&it));
    let Arguments { command, json, project, config } = match parsed {
        Ok(arguments) => arguments,
        Err(error) => return show_usage_error(&error).into(),
    };
    let console = Console::new(json);
    let options = Options { project, config, ..Options::default() };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MAX_FILE_THREADS)
        .enable_all()
        .build();
    let outcome = runtime.map_err(|cause| Error::io("start", &cause)).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command, options, &console));
        // A read of standard input may still be pending, and would hang an orderly shutdown.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| console.show_error(&error)).into()
}

/// `--help` and `--version` come this way too.
fn show_usage_error(error: &clap::Error) -> Exit {
    let wants_json = env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
    if !(wants_json && error.use_stderr()) {
        error.exit();
    }
    let text = error.render().to_string();
    Console::new(true).show_error(&Error::invalid(text.trim().trim_start_matches("error: ")))
}

async fn dispatch(command: Command, options: Options, console: &Console) -> Result<Exit> {
    let session = |options| {
        Supervisor::new(options).map(|supervisor| tasks::Session::new(supervisor, console))
    };
    match command {
        Command::Ensure(ensure) => session(options)?.ensure(ensure.into_request()?).await,
        Command::Start(start) => up::ensure_several(start.into_request()?, session(options)?).await,
        Command::Restart(tasks) => {
            up::ensure_several(tasks.into_restart(), session(options)?).await
        }
        Command::Resume(resume) => {
            up::resume(resume, options.project.is_some(), session(options)?).await
        }
        Command::Run(run) => session(options)?.run(run.into_request()?).await,
        Command::Exec(exec) => one_off::exec(exec, session(options)?).await,
        Command::Env(env) => one_off::env(env, session(options)?).await,
        Command::Stop(stop) => session(options)?.stop_several(stop.request, stop.names).await,
        Command::Down(down) => session(options)?.stop(down.into_request()).await,
        Command::List(list) => session(options)?.list(list).await,
        Command::Status(status) => session(options)?.status(status).await,
        Command::Logs(logs) => logs::run(logs, session(options)?).await,
        Command::Up(up) => up::run(up, session(options)?).await,
        Command::Tui => tui::run(session(options)?).await,
        Command::Attach(attach) => attach::run(attach, session(options)?).await,
        Command::Init(init) => task_file::init(init, options, console),
        Command::Validate(validate) => task_file::validate(validate, session(options)?),
        Command::Schema => Ok(task_file::schema()),
        Command::Setup(setup) => setup::run(setup, session(options)?),
        Command::Doctor => Ok(doctor::run(options, console).await),
        Command::Completions(arguments) => completions::run(arguments),
        Command::Wait(wait) => session(options)?.wait(wait).await,
        Command::Input(input) => session(options)?.input(input).await,
        Command::Mcp(arguments) => mcp::run(arguments, options).await,
        Command::Proxy(arguments) => proxy::run(arguments, options, console).await,
        Command::Token(arguments) => token::run(arguments, options, console).await,
        Command::Serve(arguments) => serve::run(arguments, options, console).await,
        Command::Relay => {
            relay::serve(options).await;
            Ok(Exit::Success)
        }
        Command::Hook(arguments) => hook::run(arguments, options, console).await,
        Command::Check(arguments) => check::run(arguments, options, console).await,
    }
}
