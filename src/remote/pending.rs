//! The id of a `task_run` whose answer never came. The same call is sent with it again, so that the
//! host starts no second job.

use std::{fs, path::PathBuf, time::Duration};

use super::hosts::Host;
use crate::{
    api::{
        Request, Run,
        relay::{Ask, Message, encode},
    },
    error::Result,
    store::{Store, files},
};

/// For so long, the same call counts as a repetition of one that was cut.
const PENDING_LIFETIME: Duration = Duration::from_secs(3600);

pub struct PendingRequestId(PathBuf);

impl PendingRequestId {
    pub fn of(store: &Store, host: &Host, message: &Message) -> Option<Self> {
        let Ask::Tool(Request::Run(run)) = &message.ask else { return None };
        let key = format!("{host:?}{}", encode(&Run { wait_secs: None, ..run.clone() }));
        Some(Self(store.root().join("doubts").join(files::id(&host.name, key.as_bytes()))))
    }

    /// Of several callers, one gets it.
    pub fn take(&self) -> Option<String> {
        files::remove_older(self.0.parent()?, PENDING_LIFETIME);
        files::read(&self.0).ok()?.filter(|_| fs::remove_file(&self.0).is_ok())
    }

    pub fn keep(&self, id: &str) -> Result<()> {
        files::write(&self.0, id)
    }
}
