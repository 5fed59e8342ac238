//! How long a tree has printed nothing and used almost no processor time.

use std::time::{Duration, Instant};

use crate::os::{self, Process};

/// A tree has settled once it was quiet this long, or is this old.
pub const SETTLED_QUIET: Duration = Duration::from_secs(1);
pub const SETTLED_AGE: Duration = Duration::from_secs(15);
/// The quiet that is needed instead when a port suggests that a server is still to come.
pub const LONG_QUIET: Duration = Duration::from_secs(4);
/// Work up to this much is a watcher's polling, not a start-up.
const NEGLIGIBLE: Duration = Duration::from_millis(50);
/// Reading every thread's state is the most costly part of a check.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

/// What a run is doing at one check.
pub struct Activity<'a> {
    pub members: &'a [Process],
    pub quiet: Duration,
    /// It has lately printed something that does not say that it serves.
    pub is_talking: bool,
    /// A database has said that it accepts connections.
    pub has_banner: bool,
    /// It is ready already, so that a further port decides nothing.
    pub is_ready: bool,
}

pub struct QuietTime {
    since: Instant,
    sampled_at: Instant,
    log_end: u64,
    cpu_at_start: Duration,
    /// The time for which it wanted to run. On a loaded machine that is far more than it gets.
    runnable: Duration,
}

impl QuietTime {
    pub fn new(log_end: u64) -> Self {
        let now = Instant::now();
        let zero = Duration::ZERO;
        Self { since: now, sampled_at: now, log_end, cpu_at_start: zero, runnable: zero }
    }

    pub fn measure(&mut self, members: &[Process], log_end: u64) -> Duration {
        let elapsed = self.sampled_at.elapsed();
        if elapsed >= SAMPLE_INTERVAL || log_end != self.log_end {
            self.sampled_at += elapsed;
            let cpu = os::cpu_time(members);
            if os::any_runnable(members) {
                // Where samples are rare, each has to weigh more.
                self.runnable += SAMPLE_INTERVAL.clamp(elapsed / 4, elapsed);
            }
            let work = cpu.abs_diff(self.cpu_at_start).max(self.runnable);
            if work > NEGLIGIBLE || log_end != self.log_end {
                *self = Self { cpu_at_start: cpu, ..Self::new(log_end) };
            }
        }
        self.sampled_at - self.since
    }
}
