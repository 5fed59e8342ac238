//! What `mcp` and `serve` have in common.

use std::future::pending;

use super::console::warn;
use crate::{
    error::Result,
    supervisor::{Caller, Options, Restrictions, Supervisor},
};

/// The flags of every server.
#[derive(clap::Args)]
pub struct ServerFlags {
    /// Bring the project up at the start
    #[arg(long)]
    up: bool,
    /// Only mark tasks stale when the task file changes
    #[arg(long)]
    no_reload: bool,
    #[command(flatten)]
    restrictions: Restrictions,
}

impl ServerFlags {
    pub fn supervisor(&self, options: Options) -> Result<Supervisor> {
        Supervisor::new(Options { restrictions: self.restrictions.clone(), ..options })
    }

    /// Brings the project up and reloads, as the flags say. Never returns.
    pub async fn run_beside_server<T>(&self, supervisor: &Supervisor) -> T {
        let reload = async {
            if !self.no_reload {
                supervisor.reload_on_change().await;
            }
        };
        let up = async {
            if self.up {
                match supervisor.up(&Caller::default(), &[]).await {
                    Ok(stack) => stack.note_refusals(),
                    Err(error) => warn(format_args!("taskward: --up: {error}")),
                }
            }
        };
        tokio::join!(reload, up);
        pending().await
    }
}
