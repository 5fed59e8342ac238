//! `taskward hook`. A client takes the status 2 as an order to block, so only `--rewake` exits with it.

use std::{io, io::IsTerminal, time::Duration};

use tokio::{task::spawn_blocking, time::timeout};

use super::console::{Console, Exit, say, warn};
use crate::{
    error::{Error, Result, excerpt},
    hook::{self, Payload, Settings},
    supervisor::{Options, Supervisor},
    task::Span,
};

/// A client writes its event at once.
const READ_TIMEOUT: Duration = Duration::from_secs(1);
const WAKE: Exit = Exit::Status(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// When the agent stops, first wait this long for its running jobs
    #[arg(long, value_name = "SECS", allow_hyphen_values = true)]
    wait: Option<Option<String>>,
    /// Check the project's services after the agent's edits, and tell it when one is broken
    #[arg(long)]
    guard: bool,
    /// For Claude Code's asyncRewake: exit with 2 if a check that outlasts the turn finds a fault
    #[arg(long)]
    rewake: bool,
    /// Unknown arguments are collected here, since clap would exit with 2 on them.
    #[arg(hide = true, allow_hyphen_values = true)]
    unknown: Vec<String>,
}

pub async fn run(arguments: Arguments, options: Options, _: &Console) -> Result<Exit> {
    let complain = |error: Error| warn(format_args!("taskward hook: {error}"));
    let wait = arguments.wait().map_err(complain).unwrap_or_default();
    let answer = async {
        let (payload, supervisor) = (read_payload().await?, Supervisor::new(options)?);
        if arguments.rewake {
            let alert = hook::late_alert(&supervisor, &payload).await?;
            return Ok(alert.map(warn).map_or(Exit::Success, |()| WAKE));
        }
        let settings = Settings { wait, is_guarding: arguments.guard };
        hook::answer(&supervisor, &payload, &settings, complain).await?.into_iter().for_each(say);
        Ok(Exit::Success)
    };
    Ok(answer.await.map_err(complain).unwrap_or(Exit::Success))
}

impl Arguments {
    fn wait(&self) -> Result<Duration> {
        if let Some(word) = self.unknown.first() {
            let word = excerpt(word, 40);
            return Err(Error::invalid(format!(
                "{word:?} is unknown; it takes --wait SECS, --guard and --rewake"
            )));
        }
        let Some(text) = &self.wait else { return Ok(Duration::ZERO) };
        text.as_deref().unwrap_or_default().parse().map(Span::duration)
    }
}

async fn read_payload() -> Result<Payload> {
    let absent = || {
        Error::invalid(
            "it expects a client's event on standard input; `taskward setup CLIENT --hooks` \
             registers it",
        )
    };
    if io::stdin().is_terminal() {
        return Err(absent());
    }
    let read = timeout(READ_TIMEOUT, spawn_blocking(|| Payload::read(io::stdin().lock()))).await;
    read.ok().and_then(Result::ok).ok_or_else(absent)?
}
