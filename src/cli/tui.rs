//! `taskward tui`.

use super::{
    console::{Exit, catch_interruptions},
    tasks::Session,
};
use crate::{
    error::{Error, Result},
    tui,
};

pub async fn run(session: Session<'_>) -> Result<Exit> {
    require_person(&session)?;
    tui::run(session.supervisor, None, &mut catch_interruptions()?).await?;
    Ok(Exit::Success)
}

pub fn require_person(session: &Session) -> Result<()> {
    if session.console.wants_json {
        return Err(Error::invalid("the terminal UI prints no JSON; `taskward list --json` does"));
    }
    tui::require_terminal()
}
