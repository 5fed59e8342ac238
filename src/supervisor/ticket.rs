//! Tickets: waits for an end that no process has to hold, since the state folder can answer them.

use std::str::FromStr;

use super::{Caller, Supervisor, route};
use crate::{
    api::{List, Outcome, Wait, Waited, filled, parse_cursor},
    context::Call,
    error::{Error, ErrorCode, Result},
    local,
    logs::Cursor,
    remote::{self, Entry, RemoteTasks, Route},
    store::{Store, TaskDir, project_on_host},
};

/// One run of one task. As text it is `DIR/LOG/RUN/OFFSET`.
struct Ticket {
    /// The task's folder, or for a task on a host, the one that holds its marks.
    dir: TaskDir,
    /// The id of its log, which tells it from a later task of its name.
    log: u32,
    run: u32,
    /// Where in the log the wait's cursor is.
    offset: Option<u64>,
}

impl Supervisor {
    /// A text by which any later process can take up `wait`, unless its run has ended already.
    pub(crate) async fn ticket(&self, caller: &Caller, wait: &Wait) -> Result<Option<String>> {
        let call = self.call_at(caller, &wait.place)?;
        let ticket = match route::choose(&call, &wait.clone().into())? {
            Some(route) => remote_ticket(&call, &route, wait).await?,
            None => local_ticket(&call, wait).await?,
        };
        Ok(ticket.map(|Ticket { dir, log, run, offset }| {
            let offset = offset.map(|offset| format!("{offset:x}")).unwrap_or_default();
            format!("{}/{log:x}/{run}/{offset}", dir.id())
        }))
    }

    /// The answer to a ticket's wait, if its run has ended.
    pub(crate) async fn redeem(&self, caller: &Caller, text: &str) -> Result<Option<Waited>> {
        let call = self.call(caller)?;
        let unknown = || {
            let message = format!(
                "the run is unknown, or was purged; {} shows the tasks",
                call.tool::<List>()
            );
            Error::new(ErrorCode::NotFound, message)
        };
        let Ticket { dir, log, run, offset } = parse(call.store(), text).ok_or_else(unknown)?;
        let from = offset.map(|offset| Cursor::at_position(log, offset));
        if let Some(record) = dir.read().ok().flatten() {
            let is_visible = caller.confined_to.as_ref().is_none_or(|own| *own == record.project);
            let is_known =
                (record.run..=record.run + 1).contains(&run) || record.ended_run(run).is_some();
            if !(is_visible && is_known && record.log.id == log) {
                return Err(unknown());
            }
            return Ok(local::ended_wait(&call, dir, record, run, from));
        }
        let stored = RemoteTasks::stored_end(&call, &dir).filter(|_| caller.confined_to.is_none());
        match stored.ok_or_else(unknown)? {
            (entry, Some(waited)) if waited.task.run >= Some(run) => {
                call.mark_end_reported(entry.run_end(call.store(), &waited.task));
                Ok(Some(with_output_from(&call, &entry, waited, from).await))
            }
            (entry, _) if entry.needs_forwarder => {
                remote::revive_forwarders(&call);
                Ok(None)
            }
            _ => Err(unknown()),
        }
    }
}

async fn local_ticket(call: &Call, wait: &Wait) -> Result<Option<Ticket>> {
    let (dir, record) = call.find_started(&wait.name).await?;
    wait.pattern()?;
    let offset = parse_cursor(wait.cursor.as_deref(), &record)?.map(|cursor| cursor.offset());
    let run = record.target_run();
    Ok((!record.has_run_ended(run)).then_some(Ticket { dir, log: record.log.id, run, offset }))
}

async fn remote_ticket(call: &Call, route: &Route, wait: &Wait) -> Result<Option<Ticket>> {
    let look = Wait { wait_secs: Some(0.0), ..wait.clone() };
    let Waited { outcome, task, cursor, .. } =
        remote::forward_and_await_end(call, route, look).await?;
    let (Some(run), Some(project)) =
        (task.run.filter(|_| outcome != Outcome::Exited), task.project)
    else {
        return Ok(None);
    };
    let project = call.store().project(&project_on_host(&route.host.name, project.as_ref()));
    Ok(Some(Ticket {
        dir: project.task_dir(&task.name.parse()?),
        log: Cursor::from_str(&cursor)?.log_id(),
        run,
        offset: filled(&wait.cursor).map(Cursor::from_str).transpose()?.map(|it| it.offset()),
    }))
}

/// The stored answer has the run's last lines. Only the host has all of those after a cursor.
async fn with_output_from(
    call: &Call,
    entry: &Entry,
    stored: Waited,
    from: Option<Cursor>,
) -> Waited {
    let (Some(cursor), Ok(route)) = (from, Route::to_task(call, entry)) else { return stored };
    let wait = Wait {
        cursor: Some(cursor.to_string()),
        wait_secs: Some(0.0),
        ..Wait::new(&stored.task.name)
    };
    let asked = remote::forward(call, &route, wait.into()).await.and_then(Waited::try_from);
    asked.ok().filter(|it| it.task.run == stored.task.run).unwrap_or(stored)
}

fn parse(store: &Store, text: &str) -> Option<Ticket> {
    let [dir, log, run, offset] = text.split('/').collect::<Vec<_>>()[..] else { return None };
    // A client may still hold one that format 1 gave out for a task on a host.
    if let ["remote", project, task, run] = [dir, log, run, offset] {
        let dir = Entry::read(store, project, task)?.marks(store);
        return Some(Ticket { dir, log: 0, run: run.parse().ok()?, offset: None });
    }
    Some(Ticket {
        dir: store.task_dir(dir)?,
        log: u32::from_str_radix(log, 16).ok()?,
        run: run.parse().ok()?,
        offset: u64::from_str_radix(offset, 16).ok(),
    })
}
