//! Stopping several named tasks, which may be on several machines.

use futures_util::future::join_all;

use super::{Caller, Supervisor, dispatch::perform, up::known_names};
use crate::{
    api::{Stop, StopStatus, Stopped},
    error::Result,
    task::Name,
};

impl Supervisor {
    /// Stops `names` as `options` says, dependants first. If one cannot be stopped, the others
    /// still are.
    pub(crate) async fn stop_several(
        &self,
        caller: &Caller,
        names: &[String],
        options: &Stop,
    ) -> Result<Stopped> {
        let call = &self.call_at(caller, &options.place)?;
        let mut names = match options.place.host() {
            Some(_) => names.iter().map(|it| it.parse()).collect::<Result<_>>()?,
            None => known_names(call, names).await?,
        };
        let depth = |name: &Name| call.declarations().depth(name).unwrap_or(0);
        names.sort_by_cached_key(depth);
        let stop =
            |name: &Name| perform(call, Stop { name: Some(name.to_string()), ..options.clone() });
        let mut answers = Vec::new();
        for together in names.chunk_by(|a, b| depth(a) == depth(b)).rev() {
            answers.extend(join_all(together.iter().map(stop)).await);
        }
        let mut all = Stop { all: true, ..Stop::default() }.answer(&[]);
        for answer in answers {
            let Stopped { status, name, forced, cleanup, hint, .. } = answer?;
            if status == StopStatus::Stopped {
                all.status = status;
                all.names.get_or_insert_default().extend(name);
            }
            all.forced |= forced;
            all.cleanup.extend(cleanup);
            all.hint = all.hint.into_iter().chain(hint).reduce(|a, b| format!("{a} {b}"));
        }
        Ok(all)
    }
}
