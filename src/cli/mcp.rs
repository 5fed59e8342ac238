//! `taskward mcp`.

use std::{env, ffi::OsString};

use super::{
    console::{Exit, warn},
    server_flags::ServerFlags,
};
use crate::{api::Wake, error::Result, mcp::Server, supervisor::Options};

#[derive(clap::Args)]
pub struct Arguments {
    /// Start a turn of the idle agent when its job ends
    #[arg(long, value_name = "CLIENT")]
    wake: Option<Wake>,
    /// Work as if started in this directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<OsString>,
    #[command(flatten)]
    server_flags: ServerFlags,
}

pub async fn run(arguments: Arguments, options: Options) -> Result<Exit> {
    let Arguments { wake, cwd, server_flags } = arguments;
    // An editor with no folder open has none to give. Calls that name a `cwd` still work then.
    if let Some(cwd) = cwd
        && let Err(cause) = env::set_current_dir(&cwd)
    {
        warn(format_args!("taskward: --cwd {cwd:?} is ignored: {cause}"));
    }
    let supervisor = server_flags.supervisor(options)?;
    let server = Server::new(supervisor.clone()).waking(wake);
    tokio::select! {
        served = server.serve_stdio() => served.map(|()| Exit::Success),
        never = server_flags.run_beside_server(&supervisor) => never,
    }
}
