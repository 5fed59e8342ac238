//! The guards on a run that is up: its health checks and its timeout.

use std::{future::pending, rc::Rc, time::Duration};

use tokio::time::{sleep, sleep_until};

use super::{conditions::Probe, driver::Keeper, lifecycle::Event, run::Run};
use crate::task::{Reason, State};

/// One failure may be a reload or a pause; this many in a row are not.
const FAILURES_ALLOWED: u32 = 2;
/// After a failure, the next check does not wait out a long interval.
const RECHECK: Duration = Duration::from_secs(1);
const SHORTEST_LIMIT: Duration = Duration::from_secs(2);

pub async fn guard(keeper: Rc<Keeper>, run: Rc<Run>) {
    let mut redefinitions = keeper.redefinitions.subscribe();
    loop {
        tokio::select! {
            () = check_health(&keeper, &run) => {}
            () = time_out(&keeper, &run) => return keeper.handle(Event::TimedOut),
            _ = redefinitions.changed() => run.attention.wake(),
        }
    }
}

async fn time_out(keeper: &Keeper, run: &Run) {
    let Some(limit) = keeper.spec().timeout else { return pending().await };
    sleep_until((run.began + limit.duration()).into()).await;
}

async fn check_health(keeper: &Rc<Keeper>, run: &Run) {
    let probes = Probe::declared(&keeper.spec().health_http, &keeper.spec().health_command);
    if probes.is_empty() {
        // A check that was removed no longer speaks against the task.
        keeper.handle(Event::Checked(Ok(())));
        return pending().await;
    }
    let has_verdict = |(): &()| keeper.record().state != State::Starting;
    let _ = keeper.changes.subscribe().wait_for(has_verdict).await;
    let interval = keeper.spec().health_interval.duration();
    let mut failures = 0;
    loop {
        sleep(if (1..=FAILURES_ALLOWED).contains(&failures) {
            interval.min(RECHECK)
        } else {
            interval
        })
        .await;
        let check = ask_all(&probes, keeper, run, interval.max(SHORTEST_LIMIT));
        let outcome = keeper.idle.overlook(keeper, check).await;
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        if outcome.is_ok() || failures > FAILURES_ALLOWED {
            keeper.handle(Event::Checked(outcome));
        }
    }
}

async fn ask_all(
    probes: &[Probe],
    keeper: &Keeper,
    run: &Run,
    limit: Duration,
) -> Result<(), Reason> {
    for probe in probes {
        let answer = probe.ask(keeper, run, limit).await;
        answer.map_err(|fault| Reason::HealthCheckFailed {
            key: format!("health_{}", probe.kind()),
            fault,
        })?;
    }
    Ok(())
}
