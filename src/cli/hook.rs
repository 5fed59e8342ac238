//! `taskward hook`. It always exits with 0, since a client takes 2 as an order to block.

use std::{io, io::IsTerminal, time::Duration};

use tokio::{task::spawn_blocking, time::timeout};

use super::console::{Console, Exit, say, warn};
use crate::{
    error::{Error, Result, excerpt},
    hook::{self, Payload},
    supervisor::{Options, Supervisor},
    task::Span,
};

/// A client writes its event at once.
const READ_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// When the agent stops, first wait this long for its running jobs
    #[arg(long, value_name = "SECS", allow_hyphen_values = true)]
    wait: Option<Option<String>>,
    /// Unknown arguments are collected here, since clap would exit with 2 on them.
    #[arg(hide = true, allow_hyphen_values = true)]
    unknown: Vec<String>,
}

pub async fn run(arguments: Arguments, options: Options, _: &Console) -> Result<Exit> {
    let complain = |error: Error| warn(format_args!("taskward hook: {error}"));
    let wait = arguments.wait().map_err(complain).unwrap_or_default();
    let answer = async {
        let payload = read_payload().await?;
        hook::answer(&Supervisor::new(options)?, &payload, wait).await
    };
    match answer.await {
        Ok(answer) => answer.into_iter().for_each(say),
        Err(error) => complain(error),
    }
    Ok(Exit::Success)
}

impl Arguments {
    fn wait(&self) -> Result<Duration> {
        if let Some(word) = self.unknown.first() {
            let word = excerpt(word, 40);
            return Err(Error::invalid(format!("{word:?} is unknown; it takes only --wait SECS")));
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
