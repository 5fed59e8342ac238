//! The same operations on another machine, through the system's `ssh` or a command prefix.
//!
//! ```text
//! route      which host a call means             (hosts, aliases: what a host's name means)
//! forward    one call there, and its answer as it holds here
//! gather     the calls that span hosts: list, stop all, reload
//! check      a check that spans them
//! exchange   a request and its answer, across cuts
//! session    one `sh` on the host, which becomes either of:
//!   relay      taskward's far side               (receipt: a repeated request acts once)
//!   shell/     jobs kept by `sh` alone
//! roster     what a project remembers of its tasks elsewhere
//! escort     the local keeper of such a task: its forwarded port, its news and its wake
//! ```
//!
//! The host has the truth. Nothing here concludes from a silent host that a task has ended.

mod aliases;
mod check;
mod escort;
mod exchange;
mod forward;
mod gather;
mod hosts;
mod protocol;
mod receipt;
mod relay;
mod remote_tasks;
mod route;
mod session;
mod shell;
mod ticket;

pub use escort::{ESCORT_ARGUMENT, main as escort, revive_escorts};
pub use exchange::Pool;
pub use gather::{HostListing, reload, survey};
pub use hosts::known_hosts;
pub use relay::serve;
pub use remote_tasks::has_roster;
pub use route::Route;
use serde_json::Value;
pub use ticket::{is_ticket, redeem, ticket};

use self::{
    protocol::{decode, encode},
    remote_tasks::RemoteTasks,
};
use crate::{
    error::Result,
    supervisor::{Call, List, Operation, Perform, Stop, check::Check},
    task::{Name, Timestamp},
};

/// Performs `request` wherever its task is. `call` stands for this machine's side of it.
pub async fn perform<O: Operation>(call: &Call, request: O) -> Result<O::Answer> {
    let has_hosts = || call.declarations().tasks().any(|(_, spec)| spec.host.is_some());
    let spans_projects = O::TOOL == List::TOOL && encode(&request)["all"] == true;
    if request.place().host().is_none()
        && !spans_projects
        && !has_hosts()
        && RemoteTasks::of(call).is_empty()
    {
        return request.perform(call).await;
    }
    let arguments = encode(&request);
    if O::TOOL == Stop::TOOL && arguments["purge"] == true {
        gather::forget_hostless(call, &decode(arguments.clone())?)?;
    }
    let route = Route::of(call, &request)?;
    let spans_hosts = request.place().host().is_none() || request.place().cwd().is_none();
    let answer = match &route {
        Some(route) => forward::tool(call, route, O::TOOL, arguments.clone()).await,
        None => request.perform(call).await.map(|answer| encode(&answer)),
    };
    let host = route.as_ref().map(|route| route.host.name.as_str());
    let answer: Value = match O::TOOL {
        List::TOOL if spans_hosts => {
            encode(&gather::list(call, host, &decode(arguments)?, decode(answer?)?).await)
        }
        Stop::TOOL if spans_hosts && arguments["all"] == true => {
            encode(&gather::stop_all(call, host, &decode(arguments)?, decode(answer?)?).await?)
        }
        Check::TOOL if host.is_none() && arguments["name"].as_str().is_none_or(str::is_empty) => {
            encode(&check::everywhere(call, &decode(arguments)?, decode(answer?)?).await)
        }
        _ => answer?,
    };
    decode(answer)
}

/// The tasks that the project has started or ensured on other hosts.
pub fn names(call: &Call) -> impl Iterator<Item = Name> {
    RemoteTasks::of(call).own().into_iter().map(|entry| entry.address.name)
}

/// When the project last started or ensured a task of this name on another host.
pub fn last_claim(call: &Call, name: &Name) -> Option<Timestamp> {
    let entries = RemoteTasks::of(call).own();
    entries.iter().rfind(|entry| entry.address.name == *name).map(|entry| entry.claimed_at)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::{
        error::ErrorCode,
        supervisor::{Caller, Ensure, Options, Run, Supervisor},
    };

    #[tokio::test]
    async fn a_caller_that_is_bound_to_a_project_reaches_no_host() {
        let folder = tempfile::tempdir().unwrap();
        let project = folder.path().canonicalize().unwrap();
        fs::write(project.join("config.toml"), "[hosts.box]\nexec = ['false']").unwrap();
        fs::write(project.join("tasks.toml"), "[tasks.web]\nhost = 'box'\ncommand = 'x'").unwrap();
        let (home, named) = (Some(project.clone()), Some(project.clone()));
        let supervisor =
            Supervisor::new(Options { home, project: named, ..Options::default() }).unwrap();
        let mut run = Run::new("x");
        run.place.host = Some("box".into());
        for (confined_to, code) in
            [(Some(project), ErrorCode::NotAllowed), (None, ErrorCode::Unreachable)]
        {
            let caller = Caller { confined_to, ..Caller::default() };
            assert_eq!(supervisor.perform_for(&caller, run.clone()).await.unwrap_err().code, code);
            assert_eq!(
                supervisor.perform_for(&caller, Ensure::new("web")).await.unwrap_err().code,
                code
            );
        }
    }
}
