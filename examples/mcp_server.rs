//! An MCP server on standard input and output that runs only what `tasks.toml` declares.
//!
//! Build it with `cargo build --example mcp_server`, and register the program with a client.

use taskward::{Options, Server, Supervisor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Before the runtime, since each task's keeper is this same program, run again.
    taskward::init();

    let mut options = Options::default();
    options.restrictions.declared_only = true;
    let supervisor = Supervisor::new(options)?;
    let server = Server::new(supervisor.clone());

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.spawn(async move { supervisor.reload_on_change().await });
    let served = runtime.block_on(server.serve_stdio());
    // A read of standard input may still be pending, and would hang an orderly shutdown.
    runtime.shutdown_background();
    Ok(served?)
}
