//! Performs one request on a host, records its tasks here, and gives them URLs that work from here.

use std::{collections::HashMap, path::Path};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::{
    exchange::exchange,
    hosts::Host,
    registry::{Claim, Entry, RemoteTasks},
    route::{Route, entries_directory},
    session::{Mode, unique_id},
};
use crate::{
    api::{
        Answer, Audience, List, Measured, Place, Request, Task, Wait, Waited,
        relay::{Address, Ask, Entries, Message, decode},
    },
    context::Call,
    error::{Error, Result},
    task::{Name, Spec},
};

pub async fn forward(call: &Call, route: &Route, request: Request) -> Result<Answer> {
    if let Some(name) = &route.declared
        && request.starts()
        && request.place().is_directory_on_host()
    {
        refuse_second_copy(call, route, name).await?;
    }
    let claim = match (&request, &route.declared) {
        (Request::Ensure(_), Some(_)) => Claim::Declared,
        (Request::Run(run), Some(_)) if run.declared_job().is_some() => Claim::Declared,
        _ if request.starts() => Claim::Started,
        _ => Claim::Saw,
    };
    forward_with_claim(call, route, request, claim).await
}

/// Refuses to start an entry in another project of the host than the one that holds the entries.
/// Only the host can tell which project a directory is in.
async fn refuse_second_copy(call: &Call, route: &Route, name: &Name) -> Result<()> {
    let host = &route.host;
    let project_of = async |cwd| {
        let list = List { live: true, place: Place { cwd, host: None }, ..List::default() };
        // With entries, the answer names the project of `cwd` and not that of the host's `dir`.
        let message = message_with_entry(call, route, Ask::Tool(list.into()))?;
        Ok::<_, Error>(exchange(call, host, None, message, &|_, _, _| {}).await?.0.project)
    };
    let own = project_of(entries_directory(call, &host.name)).await?;
    if project_of(route.cwd.clone()).await? == own {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name} is declared in the task file, whose tasks on {} belong to {}, and cwd is in \
         another project there; leave cwd out, or change the entry's cwd",
        host.name,
        own.display()
    )))
}

/// Like [`forward`], and has a forwarder store the task's end when that comes.
pub async fn forward_and_await_end(call: &Call, route: &Route, wait: Wait) -> Result<Waited> {
    forward_with_claim(call, route, wait.into(), Claim::Awaits).await?.try_into()
}

async fn forward_with_claim(
    call: &Call,
    route: &Route,
    mut request: Request,
    claim: Claim,
) -> Result<Answer> {
    let (host, remote_tasks) = (&route.host, RemoteTasks::of(call));
    *request.place_mut() = Place { cwd: route.cwd.clone(), host: None };
    let message = message_with_entry(call, route, Ask::Tool(request.clone()))?;
    let on_started = |mode, address: Address, mut task| {
        // The host also tells of the entries that came with a job's `env_of`.
        let is_entry = route.declared.is_some() && call.declarations().get(&address.name).is_some();
        let claim = if is_entry && claim == Claim::Started { Claim::Saw } else { claim };
        let _ = remote_tasks.record(&host.name, mode, address, &mut task, claim);
    };
    // A start is finished even if its caller has left, so that its task is recorded here.
    let (sent, mode) = tokio::select! {
        answered = exchange(call, host, route.mode, message, &on_started) => answered?,
        cancelled = call.cancelled(), if !request.starts() => return Err(cancelled),
    };

    let mut answer = request.decode_answer(sent.value)?;
    for task in answer.tasks_mut() {
        let address = record_task(call, host, mode, &sent.project, task, claim)?;
        if !matches!(request, Request::Status(_) | Request::List(_)) {
            let entry = remote_tasks.entry_dir(&host.name, &address).entry();
            call.mark_end_reported(entry.and_then(|it| it.run_end(call.store(), task)));
        }
    }
    let concerned = || {
        let is_named = |it: &Entry| request.name().is_none_or(|name| name == it.task.name);
        remote_tasks.all().into_iter().filter(move |it| it.host == host.name && is_named(it))
    };
    match &answer {
        Answer::Stop(_) => drop(refresh(call, &host.name, concerned().collect()).await),
        Answer::Logs(page) if !page.more => {
            concerned()
                .for_each(|it| call.mark_output_read(it.run_end(call.store(), &it.task).as_ref()));
        }
        _ => {}
    }
    Ok(answer)
}

/// Remembers a task of a host's answer, which is in `project` unless it names another.
pub fn record_task(
    call: &Call,
    host: &Host,
    mode: Mode,
    project: &Path,
    task: &mut Task,
    claim: Claim,
) -> Result<Address> {
    let project = task.project.as_ref().map_or_else(|| project.to_owned(), Into::into);
    let address = Address { project, name: task.name.parse()? };
    RemoteTasks::of(call).record(&host.name, mode, address.clone(), task, claim)?;
    Ok(address)
}

/// Asks `host` how these tasks are now, and forgets those that it no longer has.
pub async fn refresh(call: &Call, host: &str, entries: Vec<Entry>) -> Result<Vec<Task>> {
    let (host, remote_tasks, mut tasks) =
        (Host::of_task(call, host)?, RemoteTasks::of(call), Vec::new());
    for mode in [Mode::Relay, Mode::Shell] {
        let entries: Vec<_> = entries.iter().filter(|entry| entry.mode == mode).collect();
        if entries.is_empty() {
            continue;
        }
        let show = Ask::Show(entries.iter().map(|entry| entry.address.clone()).collect());
        let mut message = message(call, &host, show)?;
        if call.declarations().is_current {
            let is_live =
                |name: &_| entries.iter().any(|it| it.is_live() && it.address.name == *name);
            message.entries = Some(entries_for(call, &host, is_live));
        }
        let shown: Vec<Option<Task>> = ask(call, &host, mode, message).await?;
        for (entry, task) in entries.into_iter().zip(shown) {
            let Some(mut task) = task else {
                remote_tasks.forget(entry);
                continue;
            };
            remote_tasks.record(&host.name, mode, entry.address.clone(), &mut task, Claim::Saw)?;
            tasks.push(task);
        }
    }
    Ok(tasks)
}

/// Has `host` measure these tasks, given their last measurements.
pub async fn measure(
    call: &Call,
    host: &str,
    tasks: Vec<(Address, Measured)>,
) -> Result<Vec<Option<Measured>>> {
    let host = Host::of_task(call, host)?;
    let is_asked = |name: &Name| tasks.iter().any(|(address, _)| address.name == *name);
    let entries = call.declarations().is_current.then(|| entries_for(call, &host, is_asked));
    let message = Message { entries, ..message(call, &host, Ask::Measure(tasks))? };
    ask(call, &host, Mode::Relay, message).await
}

/// The answer to a message that starts nothing new.
pub async fn ask<T: DeserializeOwned>(
    call: &Call,
    host: &Host,
    mode: Mode,
    message: Message,
) -> Result<T> {
    decode(exchange(call, host, Some(mode), message, &|_, _, _| {}).await?.0.value)
}

pub fn message(call: &Call, host: &Host, ask: Ask) -> Result<Message> {
    Ok(Message {
        id: unique_id(),
        dir: host.entry.dir.clone(),
        policy: call.policy()?.on(&host.entry).to_sent(),
        conversation: call.caller.conversation.clone(),
        wake: call.caller.wake,
        is_passive: call.caller.is_passive,
        is_for_person: call.caller.audience == Audience::Person,
        // A state folder that cannot be written must not keep a task from being stopped.
        checkout: ask.writes().then(|| call.store().checkout(&call.project).ok()).flatten(),
        entries: None,
        ask,
    })
}

/// A [`message`] with the entry of the route's task, if the task file declares that.
pub fn message_with_entry(call: &Call, route: &Route, ask: Ask) -> Result<Message> {
    let entries =
        route.declared.as_ref().map(|it| entries_for(call, &route.host, |name| name == it));
    Ok(Message { entries, ..message(call, &route.host, ask)? })
}

/// The task file's entries for `host` that `wanted` accepts, and all that those depend on or
/// whose port they name.
pub fn entries_for(call: &Call, host: &Host, wanted: impl Fn(&Name) -> bool) -> Entries {
    let declarations = call.declarations();
    let is_there = |spec: &Spec| spec.host.as_ref() == Some(&host.name);
    let chosen = declarations.tasks().filter(|(name, spec)| is_there(spec) && wanted(name));
    let mut tasks: IndexMap<_, _> =
        chosen.map(|(name, spec)| (name.clone(), spec.clone())).collect();
    let (mut env_files, mut next) = (HashMap::new(), 0);
    while let Some((_, spec)) = tasks.get_index(next) {
        let mut contents = Vec::new();
        for path in &spec.env_file {
            let content = match declarations.is_pipe(path) {
                true => Err(Error::config(format!(
                    "{} is a named pipe, which a task on another host cannot have as its env_file; use a regular file",
                    path.display()
                ))),
                false => declarations.env_file(spec, path),
            };
            contents.push(content.clone().unwrap_or_default());
            // A missing file that one of the tasks requires must stay an error.
            if !matches!(env_files.get(path), Some(Err(_))) {
                env_files.insert(path.clone(), content);
            }
        }
        let named = declarations.file().named_ports(spec, &contents);
        for name in [spec.depends_on.clone(), named].concat() {
            if let Some(spec) = declarations.get(&name) {
                tasks.entry(name).or_insert_with(|| spec.clone());
            }
        }
        next += 1;
    }
    Entries { path: declarations.path.clone(), tasks, env_files }
}
