//! `taskward mcp`.

use super::{console::Exit, server_flags::ServerFlags};
use crate::{api::Wake, error::Result, mcp::Server, supervisor::Options};

#[derive(clap::Args)]
pub struct Arguments {
    /// Start a turn of the idle agent when its job ends
    #[arg(long, value_name = "CLIENT")]
    wake: Option<Wake>,
    #[command(flatten)]
    server_flags: ServerFlags,
}

pub async fn run(Arguments { wake, server_flags }: Arguments, options: Options) -> Result<Exit> {
    let supervisor = server_flags.supervisor(options)?;
    let server = Server::new(supervisor.clone()).waking(wake);
    tokio::select! {
        served = server.serve_stdio() => served.map(|()| Exit::Success),
        never = server_flags.run_beside_server(&supervisor) => never,
    }
}
