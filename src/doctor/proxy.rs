//! Whether the proxy for named URLs is running.

use super::Finding;
use crate::store::Store;

const TOPIC: &str = "proxy";

pub fn examine(store: &Store) -> Finding {
    let dir = store.proxy_dir();
    match dir.last_started() {
        None => Finding::ok(TOPIC, "not running; `taskward proxy start` gives tasks named URLs"),
        Some(it) if dir.is_alive() => {
            Finding::ok(TOPIC, format!("running on port {}, pid {}", it.port, it.process.pid))
        }
        Some(it) => Finding::warning(
            TOPIC,
            "ended by a signal or a reboot, so named URLs do not answer",
            format!("run `taskward proxy start --port {}`, or `taskward proxy stop`", it.port),
        ),
    }
}
