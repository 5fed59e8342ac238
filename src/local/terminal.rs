//! The keyboard and the size of a task's terminal, for a person who attaches to it.

use crate::{
    api::relay::{SIZE_HOLD_TIME, TerminalAction},
    context::Call,
    error::{ErrorCode, Result},
    keeper::{self, HeldSize, Request},
    store::TaskDir,
    terminal::HoldSize,
};

/// While this is awaited, a failed health check does not restart the task.
pub async fn stay_attached(call: &Call, name: &str) {
    if let Ok((dir, _)) = call.find_started(name).await {
        keeper::stay_attached(&dir).await;
    }
}

pub struct Terminal {
    call: Call,
    dir: TaskDir,
}

impl Terminal {
    /// `None` if the task does not run on a terminal.
    pub async fn of(call: Call, name: &str) -> Result<Option<Self>> {
        let (dir, record) = call.find_started(name).await?;
        Ok(record.spec().pty.then_some(Self { call, dir }))
    }

    /// `None` if the keeper cannot hold a size. The terminal is then resized for good.
    pub async fn hold_size(&self, hold: HoldSize) -> Option<HeldSize> {
        self.call.renewed().policy().ok()?.permit_writing().ok()?;
        let held = keeper::hold_size(&self.dir, hold).await;
        if held.is_none() && !hold.renews {
            let (rows, columns) = (hold.size.rows.get(), hold.size.columns.get());
            let _ = keeper::ask(&self.dir, &Request::Resize { rows, columns }).await;
        }
        held
    }

    /// Between two runs it does nothing.
    pub async fn perform(&self, action: TerminalAction) -> Result<()> {
        // The policy is read each time, so that a tightened one holds at once.
        self.call.renewed().policy()?.permit_writing()?;
        let request = match action {
            TerminalAction::Keys(keys) => {
                Request::Input { bytes: keys.into(), signal: None, eof: false }
            }
            TerminalAction::Resize { rows, columns } => Request::Resize { rows, columns },
            TerminalAction::HoldSize(hold) => {
                let held = self.hold_size(hold).await;
                tokio::spawn(async move {
                    tokio::time::sleep(SIZE_HOLD_TIME).await;
                    drop(held);
                });
                return Ok(());
            }
        };
        match keeper::ask(&self.dir, &request).await?.into_record() {
            Err(error) if error.code != ErrorCode::InvalidArgument => Err(error),
            _ => Ok(()),
        }
    }
}
