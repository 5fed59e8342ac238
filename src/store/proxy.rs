//! The proxy's folder.
//!
//! ```text
//! proxy/status.json   its port and process; removed when it is stopped
//! proxy/alive         locked for as long as it lives
//! proxy/turn          held by whoever starts or stops it
//! proxy/labels.json   the names of the tasks (labels.rs)
//! ```

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use serde::{Deserialize, Serialize};

use super::{Lock, Store, files};
use crate::{
    error::{Error, Result},
    os::{LivenessLock, Process},
};

/// The proxy must not ask about its own lock, since closing the file again would drop that.
static IS_THIS_PROCESS: AtomicBool = AtomicBool::new(false);

#[derive(Clone)]
pub struct ProxyDir(pub(super) PathBuf);

#[derive(Clone, Serialize, Deserialize)]
pub struct ProxyRecord {
    pub port: u16,
    pub process: Process,
}

impl Store {
    pub fn proxy_dir(&self) -> ProxyDir {
        ProxyDir(self.root().join("proxy"))
    }
}

impl ProxyRecord {
    /// The URL, with no path, at which this proxy serves `label`.
    pub fn origin(&self, label: &str) -> String {
        format!("http://{label}.localhost:{}", self.port)
    }
}

impl ProxyDir {
    pub fn running(&self) -> Option<ProxyRecord> {
        self.last_started().filter(|_| self.is_alive())
    }

    /// The proxy that was started and not stopped since. It may have been killed.
    pub fn last_started(&self) -> Option<ProxyRecord> {
        serde_json::from_str(&files::read(&self.status_file()).ok()??).ok()
    }

    pub fn is_alive(&self) -> bool {
        IS_THIS_PROCESS.load(Ordering::Relaxed)
            || LivenessLock::is_held(&self.alive_file()).unwrap_or(false)
    }

    /// The right to start or stop the proxy.
    pub async fn lock(&self) -> Result<Lock> {
        Lock::take(&self.0.join("turn")).await
    }

    /// Removes the record of a proxy that has ended. For the holder of [`ProxyDir::lock`].
    pub fn forget(&self) {
        files::remove(&self.status_file());
    }

    /// Makes this process the proxy on `port`, unless there is one.
    pub fn become_proxy(&self, port: u16) -> Result<Option<LivenessLock>> {
        let path = self.alive_file();
        let lock =
            LivenessLock::take(&path).map_err(|cause| Error::state("lock", &path, &cause))?;
        let Some((lock, process)) = lock.zip(Process::current()) else { return Ok(None) };
        IS_THIS_PROCESS.store(true, Ordering::Relaxed);
        let record = serde_json::to_vec(&ProxyRecord { port, process }).unwrap_or_default();
        files::write(&self.status_file(), record).map(|()| Some(lock))
    }

    /// Whether someone deleted the state under the proxy that holds `lock`, so that nobody can find it.
    pub fn is_removed(&self, lock: &LivenessLock) -> bool {
        lock.id.is_gone_from(&self.alive_file())
    }

    fn status_file(&self) -> PathBuf {
        self.0.join("status.json")
    }

    fn alive_file(&self) -> PathBuf {
        self.0.join("alive")
    }
}
