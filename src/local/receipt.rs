//! Receipts, by which a request from another machine acts once, even if it is repeated after a cut.

use std::{path::PathBuf, time::Duration};

use tokio::time::sleep;

use crate::{
    api::relay::{HostAnswer, encode},
    error::Result,
    store::{Lock, Store, files},
};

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
    Answered(Result<HostAnswer>),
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
    pub fn store_outcome(self, outcome: &Result<HostAnswer>) {
        let _ = files::write(&self.path, encode(outcome).to_string());
    }
}
