//! The keyboard and the size of a task's terminal, wherever the task is.

use tokio::time::sleep;

use super::{Caller, Supervisor, route};
use crate::{
    api::{
        Status,
        relay::{SIZE_HOLD_TIME, TerminalAction},
    },
    error::{ErrorCode, Result},
    local, remote,
    terminal::{HoldSize, Size},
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

    /// Gives the terminal this size until the returned future is dropped. That never ends, and
    /// must be awaited meanwhile.
    pub async fn hold_size(&self, size: Size) -> impl Future<Output = ()> + Send + '_ {
        let hold = HoldSize { size, renews: false };
        let held = match self {
            Self::Here(terminal) => terminal.hold_size(hold).await,
            Self::OnHost(terminal) => {
                let outcome = terminal.perform(TerminalAction::HoldSize(hold)).await;
                // An older taskward refuses the message.
                if outcome.is_err_and(|error| error.code == ErrorCode::InvalidArgument) {
                    self.resize(size.rows.get(), size.columns.get()).await;
                }
                None
            }
        };
        async move {
            let _held = held;
            let Self::OnHost(terminal) = self else { return std::future::pending().await };
            loop {
                sleep(SIZE_HOLD_TIME / 3).await;
                let renewal = TerminalAction::HoldSize(HoldSize { size, renews: true });
                let _ = terminal.perform(renewal).await;
            }
        }
    }

    async fn perform(&self, action: TerminalAction) -> Result<()> {
        match self {
            Self::Here(terminal) => terminal.perform(action).await,
            Self::OnHost(terminal) => terminal.perform(action).await,
        }
    }
}
