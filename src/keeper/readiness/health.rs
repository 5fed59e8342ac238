//! The health checks and the timeout of a run that is up.

use std::{future::pending, rc::Rc, time::Duration};

use tokio::time::{sleep, sleep_until};

use super::{conditions::Probe, monitor::Monitor};
use crate::{
    keeper::lifecycle::Event,
    task::{Reason, State},
};

/// This many failures in a row are tolerated, since a reload or a pause can cause them.
const FAILURES_ALLOWED: u32 = 2;
/// After a failure, the next check does not wait out a long interval.
const RECHECK: Duration = Duration::from_secs(1);
const SHORTEST_LIMIT: Duration = Duration::from_secs(2);

/// Passes the results of health checks, and the timeout, to `report`.
pub async fn guard(monitor: Rc<Monitor>, report: impl Fn(Event)) {
    let mut redefinitions = monitor.task.redefinitions.subscribe();
    loop {
        tokio::select! {
            () = check_health(&monitor, &report) => {}
            () = time_out(&monitor) => return report(Event::TimedOut),
            _ = redefinitions.changed() => monitor.schedule.wake(),
        }
    }
}

async fn time_out(monitor: &Monitor) {
    let Some(limit) = monitor.task.spec().timeout else { return pending().await };
    sleep_until((monitor.run.began + limit.duration()).into()).await;
}

async fn check_health(monitor: &Monitor, report: impl Fn(Event)) {
    let task = &monitor.task;
    let probes = Probe::declared(&task.spec().health_http, &task.spec().health_command);
    if probes.is_empty() {
        // A failure no longer counts once its check is removed from the definition.
        report(Event::Checked(Ok(())));
        return pending().await;
    }
    task.until(|| task.record().state != State::Starting).await;
    let interval = task.spec().health_interval.duration();
    let mut failures = 0;
    loop {
        sleep(if (1..=FAILURES_ALLOWED).contains(&failures) {
            interval.min(RECHECK)
        } else {
            interval
        })
        .await;
        let check = run_all(&probes, monitor, interval.max(SHORTEST_LIMIT));
        let outcome = if task.spec().idle_timeout.is_some() {
            let ports = task.record().ports.clone();
            task.idle.ignoring(&ports, check).await
        } else {
            check.await
        };
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        if outcome.is_ok() || failures > FAILURES_ALLOWED {
            report(Event::Checked(outcome));
        }
    }
}

async fn run_all(probes: &[Probe], monitor: &Monitor, limit: Duration) -> Result<(), Reason> {
    for probe in probes {
        let answer = probe.run(monitor, limit).await;
        answer.map_err(|fault| Reason::HealthCheckFailed {
            key: format!("health_{}", probe.kind()),
            fault,
        })?;
    }
    Ok(())
}
