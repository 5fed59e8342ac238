//! The listeners that are known to be HTTP servers, and that have not answered.
//!
//! By itself, a server that hangs from its start looks like a listener of another protocol. What
//! tells them apart is an answer before the restart, or a path in the task's definition.

use super::{endpoint::Endpoint, endpoints::Endpoints, purpose::find_port};
use crate::{
    http::Url,
    store::{KnownServers, Record, files},
    task::Spec,
};

const MAX_ORIGINS: usize = 32;

/// What the record knows of the task's servers, with those that have answered now.
pub fn known_servers(record: &Record, endpoints: &Endpoints) -> Option<KnownServers> {
    let command_hash = files::hash(record.spec().command.to_string().as_bytes());
    let earlier = record.known_servers.clone().filter(|it| it.command_hash == command_hash);
    let answering = endpoints.candidates().filter(|it| it.reply().is_some());
    let mut origins: Vec<_> = answering.filter_map(Endpoint::origin).collect();
    if origins.is_empty() {
        return earlier;
    }
    for origin in earlier.iter().flat_map(KnownServers::urls) {
        if origins.iter().all(|it| it.port() != origin.port()) {
            origins.push(origin);
        }
    }
    let is_known = |endpoint: &Endpoint| origins.iter().any(|it| it.port() == endpoint.port);
    Some(KnownServers {
        command_hash,
        has_other_listeners: !endpoints.candidates().all(is_known),
        origins: origins.iter().take(MAX_ORIGINS).map(Url::origin).collect(),
    })
}

/// Where a check is to request them. Only a listener that was sent a request already is among them.
pub fn silent_urls(
    spec: &Spec,
    known: Option<&KnownServers>,
    endpoints: &Endpoints,
) -> Vec<String> {
    let origin = |endpoint: &Endpoint| {
        let earlier = known.and_then(|it| it.urls().find(|url| url.port() == endpoint.port));
        let is_only_choice = (endpoint.is_declared || endpoints.candidates().count() == 1)
            && endpoints.candidates().all(|it| it.reply().is_none());
        // A server may come back on another port.
        let is_expected =
            known.is_some_and(|it| !it.has_other_listeners) || has_path_for(spec, endpoint.port);
        earlier.or_else(|| endpoint.origin().filter(|_| is_only_choice && is_expected))
    };
    let silent = endpoints.candidates().filter(|it| it.is_silent());
    silent.filter_map(origin).map(|url| url.origin()).collect()
}

/// Whether the definition names something to request that may be on `port`.
fn has_path_for(spec: &Spec, port: u16) -> bool {
    let is_on_port = |text: &String| {
        text.starts_with('/')
            || ["$PORT", "${PORT}"].iter().any(|it| text.contains(it))
            || find_port(text, port).is_some()
    };
    !spec.check_paths.is_empty() || spec.ready_http.iter().chain(&spec.health_http).any(is_on_port)
}
