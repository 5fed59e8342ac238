//! Which machine a request means. docs/remote.md gives the rules as a user sees them.

use crate::{
    api::Request,
    context::Call,
    error::{Error, ErrorCode, Result},
    remote::{Entry, Mode, RemoteTasks, Route},
    task::Name,
};

/// `None` for this machine.
pub fn choose(call: &Call, request: &Request) -> Result<Option<Route>> {
    // Another machine has chosen this one already.
    if call.caller.remote.is_some() {
        return Ok(None);
    }
    let (place, name) = (request.place(), request.name().and_then(|it| it.parse::<Name>().ok()));
    let to_host = |host| Route::to_host(call, host, name.as_ref(), place.host().and(place.cwd()));
    // A job goes where the entry is that it runs, or whose environment it takes.
    if let Request::Run(run) = request
        && let Some(entry) = run.entry().and_then(|it| it.parse::<Name>().ok())
        && let Some(host) = call.declarations().host_of(&entry)
        && place.host().is_none_or(|given| given == host)
    {
        return Route::to_host(call, host, Some(&entry), place.host().and(place.cwd())).map(Some);
    }
    let Some(name) = &name else { return place.host().map(to_host).transpose() };
    let mut known = RemoteTasks::of(call).own();
    known.retain(|it| it.address.name == *name && place.host().is_none_or(|host| host == it.host));
    let spec = call.declarations().get(name);
    let declared_host = call.declarations().host_of(name);
    let is_run = matches!(request, Request::Run(_));
    let given_host = place.host().or(declared_host.filter(|_| !is_run));

    // A taskward that was installed on the host since does not know of a job that the shell keeps,
    // and would start another.
    let is_kept_by_shell =
        |host| known.iter().any(|it| it.host == host && it.mode == Mode::Shell && it.is_live());
    if let Some(host) = given_host.filter(|host| request.starts() && is_kept_by_shell(*host)) {
        return Ok(Some(Route { mode: Some(Mode::Shell), ..to_host(host)? }));
    }
    if is_run || place.is_directory_on_host() {
        return given_host.map(to_host).transpose();
    }
    if place.host().is_none() {
        if known.is_empty() && declared_host.is_none() {
            return Ok(None);
        }
        // A caller cannot name this machine as `host`, so a live task here must win over a remote
        // one.
        match call.task_dir_for_start(name).read() {
            Ok(Some(record)) if record.state.is_active() => return Ok(None),
            Ok(Some(record)) => known.retain(|entry| entry.claimed_at > record.started_at),
            _ => {}
        }
        known.retain(|it| it.is_live() || spec.is_none() || declared_host == Some(&it.host));
    }
    if let Request::Ensure(ensure) = request {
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
        known.retain(|_| spec.is_none() && ensure.command.is_none());
    }
    match live_or_latest(name, known)? {
        Some(entry) if request.starts() => {
            let route = Route::to_task(call, &entry)?;
            let mode = route.mode.filter(|_| entry.is_live());
            Ok(Some(Route { cwd: Some(entry.task.cwd), mode, ..route }))
        }
        Some(entry) => Route::to_task(call, &entry).map(Some),
        None => given_host.map(to_host).transpose(),
    }
}

fn live_or_latest(name: &Name, mut known: Vec<Entry>) -> Result<Option<Entry>> {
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
