//! The place on a host to which a request goes.

use super::{
    hosts::Host,
    registry::{Entry, RemoteTasks},
    session::Mode,
};
use crate::{context::Call, error::Result, task::Name};

#[derive(Clone)]
pub struct Route {
    pub host: Host,
    /// A path on the host.
    pub cwd: Option<String>,
    /// What keeps the task there, if that is known.
    pub mode: Option<Mode>,
    /// The task that the call names, if the task file declares it for this host.
    pub declared: Option<Name>,
}

impl Route {
    pub fn to_task(call: &Call, entry: &Entry) -> Result<Self> {
        Host::of_task(call, &entry.host)?;
        let project = entry.address.project.to_string_lossy();
        let route = Self::to_host(call, &entry.host, Some(&entry.address.name), Some(&project))?;
        Ok(Self { mode: Some(entry.mode), ..route })
    }

    pub fn to_host(
        call: &Call,
        host: &str,
        name: Option<&Name>,
        cwd: Option<&str>,
    ) -> Result<Self> {
        let is_there = |name: &&Name| call.declarations().host_of(name) == Some(host);
        let declared = name.filter(is_there).cloned();
        let cwd = cwd
            .map(Into::into)
            .or_else(|| declared.as_ref().and_then(|_| entries_directory(call, host)));
        Ok(Self { host: Host::named(call, host)?, cwd, mode: None, declared })
    }
}

/// The directory whose project on `host` holds all of the task file's entries for it: they must be
/// in one to depend on each other. It stays where it is for as long as one of them lives.
pub fn entries_directory(call: &Call, host: &str) -> Option<String> {
    let own = RemoteTasks::of(call).own();
    let live = own.iter().find(|it| it.is_declared && it.is_live() && it.host == host);
    let mut specs = call.declarations().tasks().map(|(_, spec)| spec);
    let first = || specs.find(|spec| spec.host.as_deref() == Some(host)).map(|spec| &spec.cwd);
    let directory = live.map(|entry| &entry.address.project).or_else(first)?;
    Some(directory.to_string_lossy().into_owned())
}
