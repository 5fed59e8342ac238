//! Which addresses this user's own servers are listening on. A sign-in link may lead only there.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    error::Result,
    os::LivenessLock,
    store::{Store, files},
};

/// A server's files are left alone for this long, in which it takes its lock.
const STARTING: Duration = Duration::from_secs(60);

/// For each address, a file with the server's URL, and a lock that the server holds.
pub struct Presence {
    folder: PathBuf,
    /// For the pages that carry sign-in links to a browser.
    pages: PathBuf,
}

impl Presence {
    pub fn new(store: &Store) -> Self {
        Self { folder: store.root().join("servers"), pages: store.root().join("sign-in") }
    }

    /// Says that this process serves `url` at `address`, for as long as the lock is kept.
    pub fn announce(&self, address: SocketAddr, url: &str) -> Option<LivenessLock> {
        let is_left_over = |it: &PathBuf| url_in(it).is_none() && files::age(it) > Some(STARTING);
        for url_file in self.url_files().filter(is_left_over) {
            files::remove(&url_file.with_extension("lock"));
            files::remove(&url_file);
        }
        let url_file = self.url_file(address);
        files::write(&url_file, url).ok()?;
        LivenessLock::take(&url_file.with_extension("lock")).ok()?
    }

    /// The URL of the server that is running at `address`.
    pub fn url_at(&self, address: SocketAddr) -> Option<String> {
        url_in(&self.url_file(address))
    }

    /// The URL of the running server that was started last.
    pub fn latest_url(&self) -> Option<String> {
        let running = self.url_files().filter_map(|it| Some((files::age(&it), url_in(&it)?)));
        running.min().map(|(_, url)| url)
    }

    /// Stores `html` in a file that only this user can read, and removes those older than `life`.
    pub fn store_page(&self, html: &str, life: Duration) -> Result<PathBuf> {
        files::remove_older(&self.pages, life);
        let path = self.pages.join(format!("{:016x}.html", crate::os::random()));
        files::write(&path, html).map(|()| path)
    }

    fn url_file(&self, address: SocketAddr) -> PathBuf {
        let id = files::id(&address.port().to_string(), address.to_string().as_bytes());
        self.folder.join(id).with_extension("url")
    }

    fn url_files(&self) -> impl Iterator<Item = PathBuf> {
        let names = files::names(&self.folder).unwrap_or_default().into_iter();
        names.filter(|name| name.ends_with(".url")).map(|name| self.folder.join(name))
    }
}

/// `None` unless its server is running.
fn url_in(url_file: &Path) -> Option<String> {
    let is_running = LivenessLock::is_held(&url_file.with_extension("lock")).unwrap_or(false);
    files::read(url_file).ok()?.filter(|_| is_running)
}
