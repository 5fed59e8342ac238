//! The command line: the same operations as the tools, rendered for people or as JSON.

mod arguments;
mod check;
mod console;
mod hook;
mod relay;
mod render;
mod serve;
mod serve_mcp;
mod tasks;
mod token;

use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;
use console::{Console, Exit};

use crate::{
    error::{Error, Result},
    supervisor::{Options, Supervisor},
};

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { command, json, project, config } = Arguments::parse();
    let console = Console::new(json);
    let options = Options { project, config, ..Options::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(|cause| Error::io("start", &cause)).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command, options, &console));
        // A read of standard input may still be pending, and would hang an orderly shutdown.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| console.refuse(&error)).into()
}

async fn dispatch(command: Command, options: Options, console: &Console) -> Result<Exit> {
    let session = |options| {
        Supervisor::new(options).map(|supervisor| tasks::Session::new(supervisor, console))
    };
    match command {
        Command::Ensure(ensure) => session(options)?.ensure(ensure.into_request()?).await,
        Command::Restart(restart) => session(options)?.ensure(restart.into_request()).await,
        Command::Run(run) => session(options)?.run(run.into_request()?).await,
        Command::Stop(stop) => session(options)?.stop(stop).await,
        Command::Down(down) => session(options)?.stop(down.into_request()).await,
        Command::List(list) => session(options)?.list(list).await,
        Command::Status(status) => session(options)?.status(status).await,
        Command::Logs(logs) => session(options)?.logs(logs).await,
        Command::Wait(wait) => session(options)?.wait(wait).await,
        Command::Input(input) => session(options)?.input(input).await,
        Command::Mcp(mcp) => serve_mcp::serve(mcp, options).await,
        Command::Token(arguments) => token::run(arguments, options, console).await,
        Command::Serve(arguments) => serve::run(arguments, options, console).await,
        Command::Relay(arguments) => relay::run(arguments, options, console).await,
        Command::Hook(arguments) => hook::run(arguments, options, console).await,
        Command::Check(arguments) => check::run(arguments, options, console).await,
    }
}
