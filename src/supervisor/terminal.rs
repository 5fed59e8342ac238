//! The keyboard and the size of a task's terminal, wherever the task is.

use super::{Caller, Supervisor, route};
use crate::{
    api::{Status, relay::TerminalAction},
    error::Result,
    local, remote,
};

pub enum Terminal {
    Here(Box<local::Terminal>),
    OnHost(Box<remote::Terminal>),
}

impl Supervisor {
    /// The terminal of the task that `request` names. `None` if it has none, or its host cannot
    /// pass one on.
    pub(crate) async fn terminal(
        &self,
        caller: &Caller,
        request: &Status,
    ) -> Result<Option<Terminal>> {
        let (call, name) = (self.call_at(caller, &request.place)?, &request.name);
        Ok(match route::choose(&call, &request.clone().into())? {
            Some(route) => {
                remote::Terminal::of(call, route, name).await?.map(|it| Terminal::OnHost(it.into()))
            }
            None => local::Terminal::of(call, name).await?.map(|it| Terminal::Here(it.into())),
        })
    }

    /// Notes for a task of this machine that a person is attached to it. Never returns.
    pub(crate) async fn stay_attached<T>(&self, caller: &Caller, request: &Status) -> T {
        if let Ok(call) = self.call_at(caller, &request.place)
            && let Ok(None) = route::choose(&call, &request.clone().into())
        {
            local::stay_attached(&call, &request.name).await;
        }
        std::future::pending().await
    }
}

impl Terminal {
    /// Keys that come between two runs are dropped.
    pub async fn send_keys(&self, keys: &[u8]) -> Result<()> {
        self.perform(TerminalAction::Keys(keys.into())).await
    }

    /// Each run has a new terminal, which needs this again.
    pub async fn resize(&self, rows: u16, columns: u16) {
        let _ = self.perform(TerminalAction::Resize { rows, columns }).await;
    }

    async fn perform(&self, action: TerminalAction) -> Result<()> {
        match self {
            Self::Here(terminal) => terminal.perform(action).await,
            Self::OnHost(terminal) => terminal.perform(action).await,
        }
    }
}
