//! Tickets for tasks on other hosts. Redeeming one asks no host: the task's escort stores the answer.

use super::{
    escort::{self, END},
    forward,
    protocol::{decode, encode},
    remote_tasks::{Claim, Post, RemoteTasks},
    route::Route,
};
use crate::{
    error::{Error, Result},
    store::files,
    supervisor::{Call, Outcome, Perform, Wait, Waited},
};

const PREFIX: &str = "remote/";

pub fn is_ticket(id: &str) -> bool {
    id.starts_with(PREFIX)
}

/// A text by which any later process can take up `wait`, unless the task has ended already.
pub async fn ticket(call: &Call, route: &Route, wait: &Wait) -> Result<Option<String>> {
    let look = encode(&Wait { wait_secs: Some(0.0), ..wait.clone() });
    let (answer, address) = forward::claiming(call, route, Wait::TOOL, look, Claim::Awaits).await?;
    let Waited { outcome, task, .. } = decode(answer)?;
    let id = || {
        let post = RemoteTasks::of(call).post(&route.host.name, &address?);
        let folder = post.dir().strip_prefix(call.supervisor.store().root()).ok()?;
        Some(format!("{}/{}", folder.display(), task.run?))
    };
    Ok(id().filter(|_| outcome != Outcome::Exited))
}

/// The answer to a ticket's wait, if the task has ended.
pub fn redeem(call: &Call, id: &str, unknown: impl Fn() -> Error) -> Result<Option<Waited>> {
    let read = || {
        let [_, project, task, run] = id.split('/').collect::<Vec<_>>()[..] else { return None };
        let is_visible =
            call.caller.confined_to.is_none() && files::is_id(project) && files::is_id(task);
        let post = Post::at(call.supervisor.store().root().join(PREFIX).join(project).join(task));
        Some((is_visible.then(|| post.entry())??, post, run.parse::<u32>().ok()?))
    };
    let (entry, post, run) = read().ok_or_else(&unknown)?;
    let end = post.read::<Waited>(END).filter(|waited| waited.task.run >= Some(run));
    match &end {
        Some(waited) => entry.report_end(call, &waited.task),
        None if entry.needs_escort => escort::revive_escorts(call),
        None => return Err(unknown()),
    }
    Ok(end)
}
