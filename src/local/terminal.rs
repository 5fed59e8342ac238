//! The keyboard and the size of a task's terminal, for a person who attaches to it.

use crate::{
    context::Call,
    error::{ErrorCode, Result},
    keeper::{self, Request},
    store::TaskDir,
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

    /// Keys that come between two runs are dropped.
    pub async fn send_keys(&self, keys: &[u8]) -> Result<()> {
        // The policy is read each time, so that a tightened one holds at once.
        self.call.renewed().policy()?.permit_writing()?;
        let input = Request::Input { bytes: keys.to_vec().into(), signal: None, eof: false };
        match keeper::ask(&self.dir, &input).await?.into_record() {
            Err(error) if error.code != ErrorCode::InvalidArgument => Err(error),
            _ => Ok(()),
        }
    }

    /// Each run has a new terminal, which needs this again.
    pub async fn resize(&self, rows: u16, columns: u16) {
        let _ = keeper::ask(&self.dir, &Request::Resize { rows, columns }).await;
    }
}
