//! Tickets: waits that no process has to hold, since the state folder can answer them.

use tokio::time::Instant;

use super::{Caller, Outcome, Supervisor, Wait, Waited, arguments, vigil::Vigil, wait::answer};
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
        let (slot, record) = call.find_started(&wait.name).await?;
        wait.pattern()?;
        let from = arguments::cursor(wait.cursor.as_deref(), &record)?;
        let from = from.map(|cursor| format!("{:x}", cursor.offset())).unwrap_or_default();
        // The log's id tells the task from a later one that has its name.
        let id = format!("{}/{:x}/{}/{from}", slot.id(), record.log.id, record.coming_run());
        Ok((!record.is_past(record.coming_run())).then_some(id))
    }

    /// The answer to a ticket's wait, if its run has ended.
    pub(crate) fn redeem(&self, caller: &Caller, id: &str) -> Result<Option<Waited>> {
        let call = self.own_call(caller)?;
        let read = || {
            let [slot, log, run, from] = id.split('/').collect::<Vec<_>>()[..] else { return None };
            let (slot, run) = (self.store().slot(slot)?, run.parse::<u32>().ok()?);
            let record = slot.read().ok()?.filter(|it| format!("{:x}", it.log.id) == log)?;
            let is_visible = caller.confined_to.as_ref().is_none_or(|own| *own == record.project);
            let is_known =
                run >= record.run && run <= record.run + 1 || record.ending(run).is_some();
            let from = u64::from_str_radix(from, 16).ok().map(|it| Cursor::at(&record.log, it));
            (is_visible && is_known).then_some((slot, record, run, from))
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
        let (slot, record, run, from) = read().ok_or_else(unknown)?;
        let vigil = Vigil::new(&call, slot.clone(), record, Instant::now()).of_run(run);
        let is_over = vigil.is_over();
        let record = vigil.into_record();
        Ok(is_over.then(|| answer(&call, &slot, &record, Outcome::Exited, from)))
    }
}
