//! A task's HTTP servers.

use std::path::PathBuf;

use super::activity::Activity;
use crate::{http::Url, store::Record, task::Timestamp};

pub struct Server {
    pub home: Url,
    /// Where its process works. In a monorepo that is one package.
    pub directory: PathBuf,
    /// When its process started.
    pub started_at: Option<Timestamp>,
}

/// The main one first. A listener that has never answered is among them only if it is known to
/// speak HTTP, from an earlier run, the task's output or definition, or the caller.
pub fn servers(record: &Record, activity: &Activity, is_said_to_serve: bool) -> Vec<Server> {
    let listeners: Vec<_> = activity.listeners().collect();
    let listener = |port| listeners.iter().find(|(address, _)| address.port() == port);
    let urls = record
        .url
        .iter()
        .chain(record.listeners.urls.iter().filter(|url| Some(*url) != record.url.as_ref()));
    // A token in the query may be good for one use only.
    let mut homes: Vec<Url> = urls.filter_map(|url| url.split('?').next()?.parse().ok()).collect();
    for silent in record.listeners.silent_urls.iter().filter_map(|url| url.parse::<Url>().ok()) {
        if homes.iter().all(|home| home.port() != silent.port()) {
            homes.push(silent);
        }
    }
    if homes.is_empty() && (is_said_to_serve || record.owes_answer) {
        homes.extend(
            record
                .main_port()
                .and_then(listener)
                .and_then(|(address, _)| format!("http://{address}").parse().ok()),
        );
    }
    let server = |home: Url| {
        let process = listener(home.port()).and_then(|(_, process)| *process);
        let directory =
            process.and_then(|it| it.directory()).filter(|it| it.starts_with(&record.project));
        let age = process.and_then(|it| it.age());
        Server {
            home,
            directory: directory.unwrap_or_else(|| record.spec().cwd.clone()),
            started_at: age.map(|age| {
                Timestamp::from_millis(
                    Timestamp::now().millis().saturating_sub(age.as_millis() as u64),
                )
            }),
        }
    };
    homes.into_iter().map(server).collect()
}
