//! Tickets: waits that no process has to hold, since the state folder can answer them.

use tokio::time::Instant;

use super::{
    Caller, Outcome, Supervisor, Wait, Waited, arguments, wait::answer, waiter::RunWaiter,
};
use crate::{
    error::{Error, ErrorCode, Result},
    logs::Cursor,
    remote,
};

impl Supervisor {
    /// A text by which any later process can take up `wait`, unless its run has ended already.
    pub(crate) async fn ticket(&self, caller: &Caller, wait: &Wait) -> Result<Option<String>> {
        let call = self.call(caller, &wait.place.here())?;
        if let Some(route) = remote::Route::of(&call, wait)? {
            return remote::ticket(&call, &route, wait).await;
        }
        let (dir, record) = call.find_started(&wait.name).await?;
        wait.pattern()?;
        let from = arguments::cursor(wait.cursor.as_deref(), &record)?;
        let from = from.map(|cursor| format!("{:x}", cursor.offset())).unwrap_or_default();
        // The log's id tells the task from a later one that has its name.
        let id = format!("{}/{:x}/{}/{from}", dir.id(), record.log.id, record.target_run());
        Ok((!record.has_run_ended(record.target_run())).then_some(id))
    }

    /// The answer to a ticket's wait, if its run has ended.
    pub(crate) fn redeem(&self, caller: &Caller, id: &str) -> Result<Option<Waited>> {
        let call = self.own_call(caller)?;
        let read = || {
            let [dir, log, run, from] = id.split('/').collect::<Vec<_>>()[..] else { return None };
            let (dir, run) = (self.store().task_dir(dir)?, run.parse::<u32>().ok()?);
            let record = dir.read().ok()?.filter(|it| format!("{:x}", it.log.id) == log)?;
            let is_visible = caller.confined_to.as_ref().is_none_or(|own| *own == record.project);
            let is_known =
                run >= record.run && run <= record.run + 1 || record.ended_run(run).is_some();
            let from = u64::from_str_radix(from, 16).ok().map(|it| Cursor::at(&record.log, it));
            (is_visible && is_known).then_some((dir, record, run, from))
        };
        let unknown = || {
            Error::new(
                ErrorCode::NotFound,
                "the run is unknown, or was purged; task_list shows the tasks",
            )
        };
        if remote::is_ticket(id) {
            return remote::redeem(&call, id, unknown);
        }
        let (dir, record, run, from) = read().ok_or_else(unknown)?;
        let waiter = RunWaiter::new(&call, dir.clone(), record, Instant::now()).of_run(run);
        let is_over = waiter.is_over();
        let record = waiter.into_record();
        Ok(is_over.then(|| answer(&call, &dir, &record, Outcome::Exited, from)))
    }
}
