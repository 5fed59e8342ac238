//! Which host a call means, if not this machine.

use serde_json::Value;

use super::{
    hosts::Host,
    protocol::encode,
    remote_tasks::{Entry, RemoteTasks},
    session::Mode,
};
use crate::{
    error::{Error, ErrorCode, Result},
    supervisor::{Call, Ensure, Operation, Perform, Place, Run},
    task::Name,
};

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
    /// `None` for this machine.
    pub fn of<O: Operation>(call: &Call, request: &O) -> Result<Option<Self>> {
        Self::choose(call, O::TOOL, request.place(), &encode(request))
    }

    fn choose(call: &Call, tool: &str, place: &Place, arguments: &Value) -> Result<Option<Self>> {
        let name = arguments["name"].as_str().and_then(|name| name.parse::<Name>().ok());
        let named = |host| Self::to_host(call, host, name.as_ref(), place.host().and(place.cwd()));
        let Some(name) = &name else { return place.host().map(named).transpose() };
        let mut known = RemoteTasks::of(call).own();
        known.retain(|it| {
            it.address.name == *name && place.host().is_none_or(|host| host == it.host)
        });
        let spec = call.declarations().get(name);
        let declared_host = spec.and_then(|spec| spec.host.as_deref());
        // A taskward that was installed there since does not know of it, and would start another.
        let is_kept_by_shell =
            |host| known.iter().any(|it| it.host == host && it.mode == Mode::Shell && it.is_live());
        if let Some(host) = place.host().or(declared_host).filter(|host| is_kept_by_shell(*host))
            && [Run::TOOL, Ensure::TOOL].contains(&tool)
            && (place.host().is_some() || tool == Ensure::TOOL)
        {
            return named(host).map(|route| Some(Self { mode: Some(Mode::Shell), ..route }));
        }
        if tool == Run::TOOL {
            return place.host().map(named).transpose();
        }
        if place.host().is_some() {
            known.retain(|_| place.cwd().is_none());
        } else {
            // Without a host there is no other way to name this machine, so it has the first say.
            match call.task_dir_for_start(name).read() {
                Ok(Some(record)) if record.state.is_active() => return Ok(None),
                Ok(Some(record)) => known.retain(|entry| entry.claimed_at > record.started_at),
                _ => {}
            }
            known.retain(|it| it.is_live() || spec.is_none() || declared_host == Some(&it.host));
        }
        if tool == Ensure::TOOL {
            if declared_host.is_some() && place.host() == declared_host && place.cwd().is_some() {
                // The host takes whichever project an entry is sent to for that entry's own.
                call.policy()?.permit_undeclared("a cwd for an entry on another host")?;
            }
            let has_moved = |it: &&Entry| it.is_declared && declared_host != Some(&it.host);
            if let Some(entry) =
                known.iter().find(has_moved).filter(|it| it.is_live() && spec.is_some())
            {
                return Err(Error::invalid(format!(
                    "{name} runs on {}, but is declared for another place; stop it, then ensure it again",
                    entry.host
                )));
            }
            // A definition says where the task is to be, wherever one of its name was before.
            known.retain(|_| spec.is_none() && arguments["command"].is_null());
        }
        match pick(name, known)? {
            Some(entry) if tool == Ensure::TOOL => {
                let route = Self::to_task(call, &entry)?;
                let mode = route.mode.filter(|_| entry.is_live());
                Ok(Some(Self { cwd: Some(entry.task.cwd), mode, ..route }))
            }
            Some(entry) => Self::to_task(call, &entry).map(Some),
            None => place.host().or(declared_host).map(named).transpose(),
        }
    }

    pub fn to_task(call: &Call, entry: &Entry) -> Result<Self> {
        Host::of_task(call, &entry.host)?;
        let project = entry.address.project.to_string_lossy();
        let route = Self::to_host(call, &entry.host, Some(&entry.address.name), Some(&project))?;
        Ok(Self { mode: Some(entry.mode), ..route })
    }

    fn to_host(call: &Call, host: &str, name: Option<&Name>, cwd: Option<&str>) -> Result<Self> {
        let is_there = |name: &&Name| {
            call.declarations().get(name).is_some_and(|spec| spec.host.as_deref() == Some(host))
        };
        let declared = name.filter(is_there).cloned();
        let cwd =
            cwd.map(Into::into).or_else(|| declared.as_ref().and_then(|_| anchor(call, host)));
        Ok(Self { host: Host::named(call, host)?, cwd, mode: None, declared })
    }
}

/// The one that is live, or else the latest.
fn pick(name: &Name, mut known: Vec<Entry>) -> Result<Option<Entry>> {
    if known.iter().any(Entry::is_live) {
        known.retain(Entry::is_live);
        if known.len() > 1 {
            let places: Vec<_> = known.iter().map(|it| it.place().display().to_string()).collect();
            let message = format!(
                "{name} runs in {}; give host and cwd to choose one",
                places.join(" and in ")
            );
            return Err(Error::new(ErrorCode::Ambiguous, message));
        }
    }
    Ok(known.pop())
}

/// The directory whose project on `host` holds all of the task file's entries for it: they must be
/// in one to depend on each other. It stays where it is for as long as one of them lives.
fn anchor(call: &Call, host: &str) -> Option<String> {
    let own = RemoteTasks::of(call).own();
    let live = own.iter().find(|it| it.is_declared && it.is_live() && it.host == host);
    let mut specs = call.declarations().tasks().map(|(_, spec)| spec);
    let first = || specs.find(|spec| spec.host.as_deref() == Some(host)).map(|spec| &spec.cwd);
    let directory = live.map(|entry| &entry.address.project).or_else(first)?;
    Some(directory.to_string_lossy().into_owned())
}
