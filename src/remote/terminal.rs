//! The keyboard and the size of a task's terminal on a host.

use super::{
    forward::{ask, message_with_entry},
    route::Route,
    session::Mode,
};
use crate::{
    api::relay::{Ask, TerminalAction},
    context::Call,
    error::{ErrorCode, Result},
};

pub struct Terminal {
    call: Call,
    route: Route,
    name: String,
}

impl Terminal {
    /// `None` if the task does not run on a terminal, or its host cannot pass one on.
    pub async fn of(call: Call, route: Route, name: &str) -> Result<Option<Self>> {
        if route.mode == Some(Mode::Shell) {
            return Ok(None);
        }
        let terminal = Self { call, route, name: name.into() };
        match terminal.ask(None).await {
            // An older taskward refuses the message.
            Err(error) if error.code == ErrorCode::InvalidArgument => Ok(None),
            has_terminal => Ok(has_terminal?.then_some(terminal)),
        }
    }

    pub async fn perform(&self, action: TerminalAction) -> Result<()> {
        // The policy is read each time, so that a tightened one holds at once.
        self.call.renewed().policy()?.permit_writing()?;
        self.ask(Some(action)).await.map(drop)
    }

    async fn ask(&self, action: Option<TerminalAction>) -> Result<bool> {
        let Self { call, route, name } = self;
        let question = Ask::Terminal { name: name.clone(), cwd: route.cwd.clone(), action };
        ask(call, &route.host, Mode::Relay, message_with_entry(call, route, question)?).await
    }
}
