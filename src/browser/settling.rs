//! Decides when a page has done all that it does on loading, and notices one that hangs.
//!
//! Time alone would be too long on a quick machine and too short on a loaded one. So the page
//! is settled when its servers owe it nothing, its main thread has nothing to do, and its
//! framework has taken over. Only what may go on for ever is bounded by time.

use std::{cell::RefCell, time::Duration};

use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::{
    cdp::{Failure, Session, items},
    observations::Observations,
};

const STEP: Duration = Duration::from_millis(15);
/// How long nothing must happen.
const QUIET_TIME: Duration = Duration::from_millis(100);
/// How long after its code and data have come a page may go on with animations, timers and chatter.
const BUSY_TIME: Duration = Duration::from_secs(3);
/// The same for a page that has a fault already.
const BUSY_TIME_AFTER_FAULT: Duration = Duration::from_millis(500);
/// How long a page with nothing to do may stay blank.
const BLANK_TIME: Duration = Duration::from_millis(1500);
/// How long a server may take over data, and a framework over starting, before we give up.
const PATIENCE: Duration = Duration::from_secs(10);
/// The processor time of one script that makes it a hang. The clock would count a loaded machine.
pub const HANG_TIME: Duration = Duration::from_secs(3);

/// What `page/probe.js` says of the page.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    is_idle: bool,
    has_timers: bool,
    is_starting: bool,
    pub is_blank: bool,
    pub overlay: Option<Overlay>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overlay {
    pub message: String,
    pub location: String,
    pub stack: String,
    /// The server may have kept the error from before the page was opened.
    pub may_be_stale: bool,
    /// It says only that something went wrong.
    pub is_vague: bool,
}

/// Gives the last look at the page, and whether the page had settled. The caller sets a time limit.
pub async fn settle(
    session: &Session,
    seen: &RefCell<Observations>,
) -> Result<(Probe, bool), Failure> {
    // When the page last waited for code; for that or data or its framework; and for anything.
    let [mut code_at, mut waiting_at, mut busy_at] = [Instant::now(); 3];
    loop {
        sleep(STEP).await;
        if is_loading_code(&seen.borrow()) {
            [code_at, waiting_at, busy_at] = [Instant::now(); 3];
            continue;
        }
        let asked_at = Instant::now();
        let Some(probe) = probe(session).await? else { continue };
        let seen = seen.borrow();
        let Some(document) = seen.document.as_ref().filter(|_| !is_loading_code(&seen)) else {
            continue;
        };
        // Such a page will not get better, so it is not waited for as long.
        let has_failed =
            !seen.faults.is_empty() || probe.overlay.is_some() || seen.left_for.is_some();
        let longest_wait = seen.network.unanswered().map(|(_, waited)| waited).max();
        let is_waiting = longest_wait.is_some() || probe.is_starting;
        if is_waiting && !has_failed {
            if longest_wait.unwrap_or(code_at.elapsed()) >= PATIENCE {
                return Ok((probe, false));
            }
            // A page may go on making new requests for ever, each of which is answered soon.
            if code_at.elapsed() < PATIENCE || longest_wait >= Some(BUSY_TIME / 2) {
                [waiting_at, busy_at] = [Instant::now(); 2];
                continue;
            }
        }
        let is_busy = !probe.is_idle || probe.has_timers || !document.has_loaded;
        if is_busy || is_waiting || seen.network.expects_more() {
            busy_at = Instant::now();
        }
        let events = [seen.network.active_at, document.message_at].into_iter().flatten();
        let quiet_for = asked_at.saturating_duration_since(events.fold(busy_at, Instant::max));
        let may_fill = probe.is_blank && !has_failed && seen.logged_errors.is_empty();
        let needed = if may_fill { BLANK_TIME } else { QUIET_TIME };
        let allowed = if has_failed { BUSY_TIME_AFTER_FAULT } else { BUSY_TIME };
        if quiet_for >= needed || asked_at.saturating_duration_since(waiting_at) >= allowed {
            return Ok((probe, true));
        }
    }
}

fn is_loading_code(seen: &Observations) -> bool {
    let is_parsed = seen.document.as_ref().is_some_and(|document| document.is_parsed);
    !is_parsed || seen.network.is_loading_code()
}

/// Waits for the page's main thread to be idle. `None` if the document was replaced meanwhile.
async fn probe(session: &Session) -> Result<Option<Probe>, Failure> {
    let expression = "globalThis[Symbol.for('taskward')]()";
    let params = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
    match session.call("Runtime.evaluate", params).await {
        Ok(mut answer) => Ok(serde_json::from_value(answer["result"]["value"].take()).ok()),
        Err(Failure::Refused(_)) => Ok(None),
        Err(Failure::Gone) => Err(Failure::Gone),
    }
}

/// Returns when one script has used `limit` of the processor without letting another run.
pub async fn until_hung(session: &Session, limit: Duration) {
    const INTERVAL: Duration = Duration::from_millis(250);
    loop {
        sleep(INTERVAL).await;
        let mut answer = Box::pin(session.call("Runtime.evaluate", json!({"expression": "0"})));
        let mut first = None;
        while timeout(INTERVAL, &mut answer).await.is_err() {
            let Ok(Some(used)) = timeout(4 * INTERVAL, thread_time(session)).await else {
                continue;
            };
            if used - *first.get_or_insert(used) >= limit.as_secs_f64() {
                return;
            }
        }
    }
}

/// In seconds. The browser interrupts a running script to answer this.
async fn thread_time(session: &Session) -> Option<f64> {
    let answer = session.call("Performance.getMetrics", json!({})).await.ok()?;
    items(&answer["metrics"]).iter().find(|it| it["name"] == "ThreadTime")?["value"].as_f64()
}
