//! `taskward mcp`.

use super::{console::Exit, serving::Serving};
use crate::{api::Wake, error::Result, mcp::Server, supervisor::Options};

#[derive(clap::Args)]
pub struct Arguments {
    /// Start a turn of the idle agent when its job ends
    #[arg(long, value_name = "CLIENT")]
    wake: Option<Wake>,
    #[command(flatten)]
    serving: Serving,
}

pub async fn run(Arguments { wake, serving }: Arguments, options: Options) -> Result<Exit> {
    let supervisor = serving.supervisor(options)?;
    let server = Server::new(supervisor.clone()).waking(wake);
    tokio::select! {
        served = server.serve_stdio() => served.map(|()| Exit::Good),
        never = serving.run_beside_server(&supervisor) => never,
    }
}
