//! The URLs that the proxy gives to tasks.

use crate::{
    http::Url,
    store::{Labels, ProxyDir, ProxyRecord, Record, Store},
};

/// The running proxy and the labels, as one call has read them.
pub struct NamedUrls {
    dir: ProxyDir,
    proxy: ProxyRecord,
    labels: Labels,
}

impl NamedUrls {
    /// `None` unless the proxy is running.
    pub fn read(store: &Store) -> Option<Self> {
        let dir = store.proxy_dir();
        Some(Self { proxy: dir.running()?, labels: dir.labels().ok()?, dir })
    }

    /// The task's `url` through the proxy, which speaks no TLS. A task without a label gets one.
    pub fn of(&self, record: &Record) -> Option<String> {
        let url = record.url.as_ref()?.parse::<Url>().ok().filter(|url| !url.is_https())?;
        let origin = match self.labels.of(&record.project, &record.name) {
            Some(label) => self.proxy.origin(label),
            None => self.proxy.origin(&self.dir.assign_label(&record.project, &record.name).ok()?),
        };
        Some(if url.target() == "/" { origin } else { origin + url.target() })
    }
}
