//! One call on a host, and its answer made true from this machine.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    exchange::exchange,
    gather,
    hosts::Host,
    protocol::{Address, Ask, Request, decode, encode},
    remote_tasks::{Claim, Entry, RemoteTasks},
    route::Route,
    session::Mode,
};
use crate::{
    error::Result,
    supervisor::{Call, Ensure, List, Logs, Perform, Run, Status, Stop, Task},
    task::Name,
};

/// Performs the tool `tool` by `route`.
pub async fn tool(call: &Call, route: &Route, tool: &str, arguments: Value) -> Result<Value> {
    let claim = match (tool, &route.declared) {
        (Ensure::TOOL, Some(_)) => Claim::Declared,
        (Ensure::TOOL | Run::TOOL, _) => Claim::Started,
        _ => Claim::Saw,
    };
    claiming(call, route, tool, arguments, claim).await.map(|(answer, _)| answer)
}

/// The answer, and the address of its task if it has one.
pub async fn claiming(
    call: &Call,
    route: &Route,
    tool: &str,
    mut arguments: Value,
    claim: Claim,
) -> Result<(Value, Option<Address>)> {
    let (host, remote_tasks) = (&route.host, RemoteTasks::of(call));
    (arguments["host"], arguments["cwd"]) = (Value::Null, encode(&route.cwd));
    if tool == Run::TOOL {
        // The host checks it too. This spares a connection, and holds whatever answers there.
        decode::<Run>(arguments.clone())?
            .permitted(&call.policy()?.on(&host.entry), Path::new(""))?;
    }
    let name = arguments["name"].as_str().and_then(|name| name.parse::<Name>().ok());
    let mut request = Request::new(call, host, Ask::Tool { name: tool.into(), arguments })?;
    if let Some(declared) = &route.declared {
        request = request.with_entries(call, host, |name| name == declared);
        call.supervisor.follow_task_file_of(&call.project);
    }
    let witness = |mode, address, mut task| {
        let _ = remote_tasks.note(&host.name, mode, address, &mut task, claim);
    };
    // A start is seen through even for a caller who has left, so that its task is remembered.
    let is_start = matches!(claim, Claim::Started | Claim::Declared);
    let (answer, mode) = tokio::select! {
        answered = exchange(call, host, route.mode, request, &witness) => answered?,
        cancelled = call.abandoned(), if !is_start => return Err(cancelled),
    };

    let mut value = answer.value;
    let localise = |shown: &mut Value, claim| -> Result<(Address, Task)> {
        let mut task: Task = decode(shown.clone())?;
        let project = task.project.as_ref().map_or_else(|| answer.project.clone(), Into::into);
        let address = Address { project, name: task.name.parse()? };
        remote_tasks.note(&host.name, mode, address.clone(), &mut task, claim)?;
        for (key, value) in [("host", &task.host), ("project", &task.project), ("url", &task.url)] {
            shown[key] = encode(value);
        }
        Ok((address, task))
    };
    if let Some(tasks) =
        value.get_mut("tasks").and_then(Value::as_array_mut).filter(|_| tool == List::TOOL)
    {
        tasks.iter_mut().try_for_each(|task| localise(task, Claim::Saw).map(drop))?;
    }
    let shown = value.get_mut("task").map(|task| localise(task, claim)).transpose()?;
    let concerned = || {
        let is_named = |it: &Entry| name.as_ref().is_none_or(|name| *name == it.address.name);
        remote_tasks.all().into_iter().filter(move |it| it.host == host.name && is_named(it))
    };
    match (tool, &shown) {
        (Stop::TOOL, _) => drop(gather::refresh(call, &host.name, concerned().collect()).await),
        (Logs::TOOL, _) if value["more"] != true => concerned().for_each(|it| it.observe(call)),
        (Status::TOOL, _) | (_, None) => {}
        (_, Some((address, task))) => {
            remote_tasks.post(&host.name, address).entry().inspect(|it| it.report_end(call, task));
        }
    }
    Ok((value, shown.map(|(address, _)| address)))
}

/// The answer to a request that starts nothing new.
pub async fn ask<T: DeserializeOwned>(
    call: &Call,
    host: &Host,
    mode: Mode,
    request: Request,
) -> Result<T> {
    decode(exchange(call, host, Some(mode), request, &|_, _, _| {}).await?.0.value)
}
