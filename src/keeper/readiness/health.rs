//! The health checks and the limits of a run that is up.

use std::{future::pending, rc::Rc, time::Duration};

use tokio::time::{sleep, sleep_until};

use super::{conditions::Probe, debugging, monitor::Monitor};
use crate::{
    keeper::lifecycle::Event,
    os,
    task::{Reason, Restart, State},
};

/// This many failures in a row are tolerated, since a reload or a pause can cause them.
const FAILURES_ALLOWED: u32 = 2;
/// After a failure, the next check does not wait out a long interval.
const RECHECK: Duration = Duration::from_secs(1);
const SHORTEST_LIMIT: Duration = Duration::from_secs(2);
const MEMORY_INTERVAL: Duration = Duration::from_millis(250);

/// Passes the results of health checks, and a limit that was passed, to `report`.
pub async fn guard(monitor: Rc<Monitor>, report: impl Fn(Event)) {
    let mut redefinitions = monitor.task.redefinitions.subscribe();
    loop {
        tokio::select! {
            () = check_health(&monitor, &report) => {}
            () = time_out(&monitor) => return report(Event::TimedOut),
            reason = exceed_memory(&monitor) => return report(Event::OverLimit(reason)),
            _ = redefinitions.changed() => monitor.schedule.wake(),
        }
    }
}

async fn time_out(monitor: &Monitor) {
    let Some(limit) = monitor.task.spec().timeout else { return pending().await };
    sleep_until((monitor.run.began + limit.duration()).into()).await;
}

async fn exceed_memory(monitor: &Monitor) -> Reason {
    let Some(limit) = monitor.task.spec().memory_limit else { return pending().await };
    let excess = || os::memory_above(limit, &monitor.run.members());
    loop {
        os::sleep_without_wakeups(MEMORY_INTERVAL).await;
        if excess().is_some() {
            // Until it has become its program, a new child may show all of its parent's memory.
            sleep(MEMORY_INTERVAL / 5).await;
            if let Some(used) = excess() {
                return Reason::MemoryLimit { used, limit };
            }
        }
    }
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
    // The last sign of debugging, and how many checks had failed by then.
    let mut debugged = None;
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
        let Err((key, fault)) = outcome else {
            (failures, debugged) = (0, None);
            report(Event::Checked(Ok(())));
            continue;
        };
        failures += 1;
        // A sign counts for a few checks more, since a debugger shows no prompt while it steps.
        let sign = debugging::sign(monitor).filter(|_| task.spec().restart != Restart::Never);
        debugged = sign.map(|sign| (sign, failures)).or(debugged);
        debugged.take_if(|(_, at)| failures - *at > FAILURES_ALLOWED);
        if failures > FAILURES_ALLOWED {
            let debugging = debugged.map(|(sign, _)| sign);
            report(Event::Checked(Err(Reason::HealthCheckFailed { key, fault, debugging })));
        }
    }
}

/// The error has the key of the check that failed, and its fault.
async fn run_all(
    probes: &[Probe],
    monitor: &Monitor,
    limit: Duration,
) -> Result<(), (String, String)> {
    for probe in probes {
        let answer = probe.run(monitor, limit).await;
        answer.map_err(|fault| (format!("health_{}", probe.kind()), fault))?;
    }
    Ok(())
}
