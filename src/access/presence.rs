//! Which addresses this user's own servers are listening on. A sign-in link may lead only there.

use std::{net::SocketAddr, path::PathBuf};

use crate::{
    os::LivenessLock,
    store::{Store, files},
};

/// The files that say so of one address.
pub struct Presence {
    url_file: PathBuf,
    lock_file: PathBuf,
}

impl Presence {
    pub fn at(store: &Store, address: SocketAddr) -> Self {
        let id = files::id(&address.port().to_string(), address.to_string().as_bytes());
        let path = store.root().join("servers").join(id);
        Self { url_file: path.with_extension("url"), lock_file: path.with_extension("lock") }
    }

    /// Says that this process serves `url` there, for as long as the lock is kept.
    pub fn announce(&self, url: &str) -> Option<LivenessLock> {
        files::write(&self.url_file, url).ok()?;
        LivenessLock::take(&self.lock_file).ok()?
    }

    /// The URL of the server that is running there.
    pub fn url(&self) -> Option<String> {
        files::read(&self.url_file)
            .ok()?
            .filter(|_| LivenessLock::is_held(&self.lock_file).unwrap_or(false))
    }
}
