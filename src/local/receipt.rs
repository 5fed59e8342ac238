//! Receipts, by which a request from another machine acts once, even if it is repeated after a cut.

use std::{path::PathBuf, time::Duration};

use tokio::time::sleep;

use crate::{
    api::relay::{HostAnswer, encode},
    error::Result,
    store::{Lock, Store, files},
};

const RECEIPT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const POLL: Duration = Duration::from_millis(20);

/// The sole right to act on one request.
pub struct Receipt {
    path: PathBuf,
    _lock: Lock,
}

/// What became of a request before.
pub enum EarlierAttempt {
    Nothing,
    /// An attempt began, and its process was killed before it answered.
    Begun,
    Answered(Result<HostAnswer>),
}

impl Receipt {
    /// Waits for an earlier attempt that is still at work.
    pub async fn take(store: &Store, id: &str) -> Result<(Self, EarlierAttempt)> {
        let folder = store.root().join("receipts");
        files::remove_older(&folder, RECEIPT_LIFETIME);
        let path = folder.join(files::id("", id.as_bytes()));
        let _lock = loop {
            match Lock::try_take(&path.with_extension("lock"))? {
                Some(lock) => break lock,
                None => sleep(POLL).await,
            }
        };
        let earlier = match files::read(&path)? {
            Some(text) => {
                serde_json::from_str(&text).map_or(EarlierAttempt::Begun, EarlierAttempt::Answered)
            }
            None => files::touch(&path).map(|()| EarlierAttempt::Nothing)?,
        };
        Ok((Self { path, _lock }, earlier))
    }

    /// A failure to write is ignored: a repeated request then finds [`EarlierAttempt::Begun`], and
    /// checks what was done.
    pub fn store_outcome(self, outcome: &Result<HostAnswer>) {
        let _ = files::write(&self.path, encode(outcome).to_string());
    }
}
