//! A request that is repeated after a cut acts once: the far side keeps a receipt under its id,
//! and this side keeps the id of a start whose fate it never learned.

use std::{fs, path::PathBuf, time::Duration};

use tokio::time::sleep;

use super::{
    hosts::Host,
    protocol::{Answer, Ask, Request, encode},
};
use crate::{
    error::Result,
    store::{Lock, Store, files},
    supervisor::{Perform, Run},
};

/// For so long, the same call counts as a repetition of one that was cut.
const DOUBT_LIFE: Duration = Duration::from_secs(3600);
const RECEIPT_LIFE: Duration = Duration::from_secs(24 * 3600);
const POLL: Duration = Duration::from_millis(20);

/// The sole right to act on one request.
pub struct Receipt {
    path: PathBuf,
    _lock: Lock,
}

/// What became of a request before.
pub enum Earlier {
    Nothing,
    /// Whoever began it was killed.
    Begun,
    Answered(Result<Answer>),
}

impl Receipt {
    /// Waits for an earlier attempt that is still at work.
    pub async fn take(store: &Store, id: &str) -> Result<(Self, Earlier)> {
        let folder = store.root().join("receipts");
        files::remove_older(&folder, RECEIPT_LIFE);
        let path = folder.join(files::id("", id.as_bytes()));
        let _lock = loop {
            match Lock::try_take(&path.with_extension("lock"))? {
                Some(lock) => break lock,
                None => sleep(POLL).await,
            }
        };
        let earlier = match files::read(&path)? {
            Some(text) => serde_json::from_str(&text).map_or(Earlier::Begun, Earlier::Answered),
            None => files::touch(&path).map(|()| Earlier::Nothing)?,
        };
        Ok((Self { path, _lock }, earlier))
    }

    /// If this fails, a repetition finds the request begun, which is true too.
    pub fn sign(self, outcome: &Result<Answer>) {
        let _ = files::write(&self.path, encode(outcome).to_string());
    }
}

/// The place for the id of one `task_run` that may or may not have started its job.
pub struct PendingRequestId(PathBuf);

impl PendingRequestId {
    pub fn about(store: &Store, host: &Host, request: &Request) -> Option<Self> {
        let Ask::Tool { name, arguments } = &request.ask else { return None };
        let mut arguments = (name == Run::TOOL).then(|| arguments.clone())?;
        arguments.as_object_mut()?.shift_remove("wait_secs");
        let key = format!("{host:?}{arguments}");
        Some(Self(store.root().join("doubts").join(files::id(&host.name, key.as_bytes()))))
    }

    /// Of several callers, one gets it.
    pub fn take(&self) -> Option<String> {
        files::remove_older(self.0.parent()?, DOUBT_LIFE);
        files::read(&self.0).ok()?.filter(|_| fs::remove_file(&self.0).is_ok())
    }

    pub fn keep(&self, id: &str) -> Result<()> {
        files::write(&self.0, id)
    }
}
