//! `taskward mcp`.

use std::future::pending;

use super::console::{Exit, warn};
use crate::{
    error::Result,
    mcp::Server,
    store::Wake,
    supervisor::{Caller, Options, Place, Restrictions, Supervisor},
};

#[derive(clap::Args)]
pub struct Mcp {
    /// Start a turn of the idle agent when its job ends
    #[arg(long, value_name = "CLIENT")]
    wake: Option<Wake>,
    #[command(flatten)]
    serving: Serving,
}

/// The flags of every server.
#[derive(clap::Args)]
pub struct Serving {
    /// Bring the project up at the start
    #[arg(long)]
    up: bool,
    /// Only mark tasks stale when the task file changes
    #[arg(long)]
    no_reload: bool,
    #[command(flatten)]
    restrictions: Restrictions,
}

pub async fn serve(Mcp { wake, serving }: Mcp, options: Options) -> Result<Exit> {
    let supervisor = serving.supervisor(options)?;
    let server = wake.into_iter().fold(Server::new(supervisor.clone()), Server::waking);
    tokio::select! {
        served = server.serve_stdio() => served.map(|()| Exit::Good),
        never = serving.attend(&supervisor) => never,
    }
}

impl Serving {
    pub fn supervisor(&self, options: Options) -> Result<Supervisor> {
        Supervisor::new(Options { restrictions: self.restrictions.clone(), ..options })
    }

    /// What a server does beside answering. Never returns.
    pub async fn attend<T>(&self, supervisor: &Supervisor) -> T {
        let reload = async {
            if !self.no_reload {
                supervisor.reload_on_change().await;
            }
        };
        let up = async {
            if self.up {
                bring_up(supervisor)
                    .await
                    .unwrap_or_else(|error| warn(format_args!("taskward: --up: {error}")));
            }
        };
        tokio::join!(reload, up);
        pending().await
    }
}

async fn bring_up(supervisor: &Supervisor) -> Result<()> {
    let call = supervisor.call(&Caller::default(), &Place::default())?;
    for (name, error) in call.up(&[]).await?.refusals {
        call.note(&name, format!("was not brought up: {error}"));
    }
    Ok(())
}
