//! What a caller should know of a live task's listeners.

use std::net::IpAddr;

use crate::{
    api::Hint, context::Call, http::Url, os, store::Record, task::State, view::runs_elsewhere,
};

pub fn hint(call: &Call, record: &Record) -> Option<Hint> {
    let listeners = &record.listeners;
    if let Some(hint) = runs_elsewhere(record) {
        Some(hint)
    } else if record.lacks_listener() && record.ports.is_empty() {
        Some(Hint::NoListener)
    } else if !listeners.closed_ports.is_empty() {
        Some(Hint::PortsClosed(listeners.closed_ports.clone()))
    } else if record.state == State::Ready && !listeners.unavailable_ports.is_empty() {
        Some(Hint::PortsUnavailable(listeners.unavailable_ports.clone()))
    } else if record.state == State::Ready && !listeners.silent_urls.is_empty() {
        Some(Hint::ServersSilent(listeners.silent_urls.clone()))
    } else {
        url_of_other_task(call, record)
    }
}

/// A task is expected to print the URLs of its dependencies, and so those are passed over.
fn url_of_other_task(call: &Call, record: &Record) -> Option<Hint> {
    if record.listeners.foreign_urls.is_empty() {
        return None;
    }
    let is_related = |other: &Record| {
        other.project == record.project
            && (other.name == record.name || record.upstream_ports.contains_key(&other.name))
    };
    let dirs = call.store().active_task_dirs().ok()?;
    let others: Vec<_> =
        dirs.iter().filter_map(|dir| dir.read().ok()?).filter(|it| !is_related(it)).collect();
    record.listeners.foreign_urls.iter().find_map(|text| {
        let url: Url = text.parse().ok()?;
        let other = others.iter().find(|other| serves(other, &url))?;
        let is_hidden = call.caller.confined_to.as_ref().is_some_and(|own| other.project != *own);
        let task = (!is_hidden).then(|| (other.name.clone(), other.project.clone()));
        Some(Hint::UrlOfOtherTask { url: text.clone(), task })
    })
}

/// Whether the local `url` may lead to the task, which may have that port on another address.
fn serves(task: &Record, url: &Url) -> bool {
    let named = url.hostname().parse::<IpAddr>().ok().filter(|it| !it.is_unspecified());
    let hosts = named.map_or(os::LOCALHOST.to_vec(), |host| vec![host]);
    let is_reached = || {
        let listeners = os::listeners_of(&task.processes().unwrap_or_default());
        let mut on_port = listeners.iter().filter(|it| it.address.port() == url.port()).peekable();
        // A container's socket belongs to none of the task's processes.
        on_port.peek().is_none() || on_port.any(|it| hosts.iter().any(|&host| it.accepts(host)))
    };
    task.state.is_alive() && task.ports.contains(&url.port()) && is_reached()
}
