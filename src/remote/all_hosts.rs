//! The calls that are about a whole project, and so about its tasks on every host.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use futures_util::future::join_all;

use super::{
    forward::{ask, entries_for, forward, message, refresh},
    hosts::Host,
    registry::{Entry, RemoteTasks},
    route::Route,
    session::Mode,
};
use crate::{
    api::{
        Hint, List, Listing, MAX_LISTED_ENDED, Stop, StopStatus, Stopped, Task, legend,
        relay::{Ask, Message},
    },
    context::Call,
    error::{Error, ErrorCode, Result, excerpt},
    task::{Name, State, Timestamp},
};

/// What one host says of one project's tasks there.
pub struct HostListing {
    /// The project on this machine.
    pub project: PathBuf,
    pub host: String,
    /// The tasks that the host was asked about.
    pub names: Vec<String>,
    pub tasks: Result<Vec<Task>>,
}

impl HostListing {
    /// What is missing, and why.
    pub fn hint(&self) -> Option<Hint> {
        Some(Hint::HostSilent {
            tasks: self.names.clone(),
            error: self.tasks.as_ref().err()?.clone(),
        })
    }
}

/// The tasks of the call's project, or of all projects, on `host` or on every host.
///
/// A host is asked only while something lives there, so that an old job costs no connection.
pub async fn list_hosts(call: Call, all_projects: bool, host: Option<&str>) -> Vec<HostListing> {
    let calls = if all_projects { RemoteTasks::calls_in_all_projects(&call) } else { vec![call] };
    let mut asked = Vec::new();
    for call in &calls {
        for (host, entries) in by_host(call, host) {
            asked.push(async move {
                let names = entries.iter().map(|entry| entry.task.name.clone()).collect();
                let tasks = match entries.iter().any(Entry::is_live) {
                    true => refresh(call, &host, entries).await,
                    false => Host::of_task(call, &host).map(|_| remembered(call, &entries)),
                };
                HostListing { project: call.project.clone(), host, names, tasks }
            });
        }
    }
    let mut host_listings = join_all(asked).await;
    host_listings.sort_by(|a, b| (&a.host, &a.project).cmp(&(&b.host, &b.project)));
    host_listings
}

/// Adds the tasks on `host`, or on all hosts, to what one machine has listed.
pub async fn add_remote_tasks(
    call: &Call,
    host: Option<&str>,
    request: &List,
    mut listing: Listing,
) -> Listing {
    if call.caller.confined_to.is_some() {
        // It cannot learn whether they run, and `declared` would say that they do not.
        listing.tasks.retain(|task| task.host.is_none());
    }
    let mut host_listings = list_hosts(call.clone(), request.all && host.is_none(), host).await;
    host_listings.sort_by_key(|it| it.project != call.project);
    for listed in host_listings {
        listed.hint().into_iter().for_each(|hint| listing.add_hint(call.word(hint)));
        let HostListing { project, host, names, tasks } = listed;
        let is_own = project == call.project;
        let is_same =
            |shown: &Task, name: &str| shown.host.as_ref() == Some(&host) && shown.name == name;
        match tasks {
            Ok(tasks) => {
                // The host has listed these projects itself, and told what it left out.
                let on_host = listing.tasks.iter().filter(|it| it.host.as_ref() == Some(&host));
                let listed_projects: BTreeSet<_> =
                    on_host.filter_map(|it| it.project.clone()).collect();
                let was_left_out = |task: &Task| {
                    !task.state.is_active()
                        && task.project.as_ref().is_some_and(|it| listed_projects.contains(it))
                };
                for task in tasks {
                    let is_it = |it: &&mut Task| {
                        is_same(it, &task.name)
                            && ((is_own && it.state == State::Declared)
                                || it.project == task.project)
                    };
                    match listing.tasks.iter_mut().find(is_it) {
                        Some(shown) => *shown = task,
                        None if !request.all
                            && (task.state == State::Stopped || was_left_out(&task)) => {}
                        None => listing.tasks.push(task),
                    }
                }
            }
            // Not even as `declared`, which would say that they do not run.
            Err(_) if is_own => {
                listing.tasks.retain(|it| !names.iter().any(|name| is_same(it, name)));
            }
            Err(_) => {}
        }
    }
    listing.tasks.retain(|task| request.admits(task));
    if !request.all {
        leave_out_older_tasks(call, &mut listing);
    }
    Listing { legend: legend(&listing.tasks), ..listing }
}

/// Keeps of each host's ended tasks as many as of this machine's, and the task file's entries.
fn leave_out_older_tasks(call: &Call, listing: &mut Listing) {
    let hosts: BTreeSet<_> = listing.tasks.iter().filter_map(|task| task.host.clone()).collect();
    for host in hosts {
        let is_entry = |name: Name| call.declarations().host_of(&name) == Some(&host);
        let may_go = |task: &Task| {
            task.host.as_ref() == Some(&host)
                && task.run.is_some()
                && !task.state.is_active()
                && !task.name.parse().is_ok_and(is_entry)
        };
        // The times have one format and come from one clock, so they compare as text.
        let age = |task: &Task| (task.started_at.clone(), task.name.clone());
        let mut ages: Vec<_> = listing.tasks.iter().filter(|it| may_go(it)).map(age).collect();
        ages.sort();
        let count = ages.len().saturating_sub(MAX_LISTED_ENDED);
        if count > 0 {
            listing.tasks.retain(|task| !may_go(task) || age(task) >= ages[count]);
            listing.add_hint(call.word(Hint::OlderTasksOfHostLeftOut { count, host }));
        }
    }
}

/// Also stops the project's tasks on `host`, or on all hosts, dependants first. If one task
/// cannot be stopped, the others still are.
pub async fn stop_all(
    call: &Call,
    host: Option<&str>,
    request: &Stop,
    mut stopped: Stopped,
) -> Result<Stopped> {
    let (mut outcome, mut left): (Result<()>, _) = (Ok(()), Vec::new());
    for mut entries in by_host(call, host).into_values() {
        entries.retain(|entry| entry.is_live() || request.purge);
        entries.sort_by_cached_key(|entry| call.declarations().depth(&entry.address.name));
        while let Some(entry) = &entries.pop() {
            let name = Some(entry.task.name.clone());
            let one = Stop { name, all: false, only_own: true, ..request.clone() };
            let answer = async {
                let route = Route::to_task(call, entry)?;
                Stopped::try_from(forward(call, &route, one.into()).await?)
            };
            match answer.await {
                Ok(one) => {
                    one.hint.into_iter().for_each(|hint| stopped.add_hint(hint));
                    if one.status == StopStatus::Stopped {
                        (stopped.status, stopped.forced) =
                            (one.status, stopped.forced || one.forced);
                        stopped.cleanup.extend(one.cleanup);
                        stopped.names.get_or_insert_default().extend(one.name);
                    }
                }
                Err(error) if error.code == ErrorCode::NotFound => {
                    RemoteTasks::of(call).forget(entry)
                }
                Err(error) => {
                    left.push(entry.task.name.clone());
                    if error.code == ErrorCode::Unreachable {
                        left.extend(entries.drain(..).rev().map(|it| it.task.name));
                    }
                    outcome = outcome.and(Err(error));
                }
            }
        }
    }
    if let Err(error) = &mut outcome {
        let verb = if left.len() == 1 { "was" } else { "were" };
        error.message = format!("{} {verb} not stopped: {error}", excerpt(&left.join(", "), 400));
    }
    if let (Err(error), Some(names @ [_, ..])) = (&mut outcome, stopped.names.as_deref()) {
        error.message = format!("stopped {}, but {error}", excerpt(&names.join(", "), 400));
    }
    outcome.map(|()| stopped)
}

/// Forgets the tasks that a purge means and whose hosts are no longer known. Since they may still
/// run, that is not the success that was asked for.
pub fn forget_tasks_of_removed_hosts(call: &Call, request: &Stop) -> Result<()> {
    let (remote_tasks, name) = (RemoteTasks::of(call), request.name_or_all()?);
    let mut entries = remote_tasks.own();
    entries.retain(|it| {
        name.is_none_or(|name| name == it.task.name)
            && request.place.host().is_none_or(|host| host == it.host)
            && Host::named(call, &it.host).is_err_and(|it| it.code == ErrorCode::InvalidArgument)
    });
    entries.iter().for_each(|entry| remote_tasks.forget(entry));
    let names: Vec<_> =
        entries.iter().map(|it| format!("{} on {}", it.task.name, it.host)).collect();
    match names.is_empty() {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "forgot {}, which could not be stopped, since the host is no longer known; repeat the \
             call for any other tasks",
            excerpt(&names.join(", "), 400)
        ))),
    }
}

/// Applies the task file to its tasks on other hosts. Their forwarders tell what came of it.
pub async fn reload(call: &Call) {
    for (name, mut entries) in by_host(call, None) {
        // A task that failed on being restarted is started again if its entry has changed.
        let may_be_retried = |task: &Task| task.state == State::Failed && task.run > Some(1);
        entries.retain(|it| it.is_declared && (it.is_live() || may_be_retried(&it.task)));
        for project in entries.iter().map(|it| &it.address.project).collect::<BTreeSet<_>>() {
            let in_project = entries.iter().filter(|it| it.address.project == *project);
            let applied = async {
                let host = Host::named(call, &name)?;
                let entries = Some(entries_for(call, &host, |_| true));
                let reload =
                    Message { entries, ..message(call, &host, Ask::Reload(project.clone()))? };
                ask::<()>(call, &host, Mode::Relay, reload).await
            };
            match applied.await {
                // Seeing a task alive again gives it a new forwarder.
                Ok(()) => drop(refresh(call, &name, in_project.cloned().collect()).await),
                Err(error) => {
                    for entry in in_project.filter(|it| it.is_live()) {
                        call.note(&entry.address.name, format!("was not reloaded: {error}"));
                    }
                }
            }
        }
    }
}

/// Ended tasks as they were last seen, less those that are past their retention.
fn remembered(call: &Call, entries: &[Entry]) -> Vec<Task> {
    let has_expired = |entry: &&Entry| {
        let ended_at = entry.task.ended_at.clone().and_then(|it| Timestamp::try_from(it).ok());
        let age = Timestamp::now().since(ended_at.unwrap_or(entry.claimed_at));
        call.policy().is_ok_and(|policy| age > policy.limits.retention.duration())
    };
    let (expired, kept): (Vec<_>, Vec<_>) = entries.iter().partition(has_expired);
    expired.into_iter().for_each(|entry| RemoteTasks::of(call).forget(entry));
    kept.into_iter().map(|entry| entry.task.clone()).collect()
}

fn by_host(call: &Call, only: Option<&str>) -> BTreeMap<String, Vec<Entry>> {
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    for entry in RemoteTasks::of(call).own() {
        if only.is_none_or(|host| host == entry.host) {
            hosts.entry(entry.host.clone()).or_default().push(entry);
        }
    }
    hosts
}
