//! How much processor time and memory a set of processes uses.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{
    identity::Process,
    native::{self, platform},
    platform::CpuTime,
    portable,
};

/// The processor time used so far, with that of reaped children where the system says.
pub fn cpu_time(processes: &[Process]) -> Duration {
    total(&platform().cpu_times(processes))
}

/// False if the system refuses to measure one of them, as macOS does another user's.
pub fn can_measure(processes: &[Process]) -> bool {
    let times = platform().cpu_times(processes);
    processes.iter().all(|it| times.iter().any(|time| time.pid == it.pid) || !it.is_alive())
}

/// Whether some thread is running or waits for a disk. This shows work even on a loaded machine.
pub fn any_runnable(processes: &[Process]) -> bool {
    platform().any_runnable(processes)
}

/// The memory that `processes` use together, if that is above `limit`. Shared pages count once.
pub fn memory_above(limit: u64, processes: &[Process]) -> Option<u64> {
    let sum = |of: fn(u32) -> u64| processes.iter().map(|process| of(process.pid)).sum::<u64>();
    // The exact figure costs a walk over every page, and is never more than the rough one.
    if sum(native::most_memory) <= limit {
        return None;
    }
    Some(sum(native::share_of_memory)).filter(|&used| used > limit)
}

/// One reading of a [`Meter`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    /// 100 for each core kept busy.
    pub cpu_percent: f32,
    /// The sum of the resident sets.
    pub memory_bytes: u64,
}

/// Measures one run's processes from each reading to the next, which another process may take.
#[derive(Clone, Serialize, Deserialize)]
pub struct Meter {
    at: SystemTime,
    times: Vec<CpuTime>,
}

impl Meter {
    pub fn start(processes: &[Process]) -> Self {
        Self { times: platform().cpu_times(processes), at: SystemTime::now() }
    }

    /// The time since the last reading. If the clock was set back, it is taken to be very long.
    pub fn age(&self) -> Duration {
        self.at.elapsed().unwrap_or(Duration::MAX)
    }

    /// The usage since the last reading. A process that is new to the list counts as started since.
    pub fn read(&mut self, processes: &[Process]) -> Usage {
        let last = std::mem::replace(self, Self::start(processes));
        let pids: Vec<u32> = self.times.iter().map(|time| time.pid).collect();
        Usage { cpu_percent: self.cpu_percent_since(&last), memory_bytes: portable::memory(&pids) }
    }

    /// The processor use between the reading `last` and this one.
    pub fn cpu_percent_since(&self, last: &Self) -> f32 {
        // The totals cover children that came and went between two readings, but they fall when a
        // process leaves the list. The sum over the remaining processes is then more accurate.
        let by_totals = total(&self.times).saturating_sub(total(&last.times));
        let by_process = self.times.iter().map(|now| now.own.saturating_sub(last.own(now.pid)));
        let used = by_totals.max(by_process.sum());
        let elapsed = self.at.duration_since(last.at).unwrap_or(Duration::MAX);
        100.0 * used.div_duration_f32(elapsed.max(Duration::from_millis(1)))
    }

    fn own(&self, pid: u32) -> Duration {
        self.times.iter().find(|time| time.pid == pid).map_or(Duration::ZERO, |time| time.own)
    }
}

fn total(times: &[CpuTime]) -> Duration {
    times.iter().map(|time| time.own + time.reaped).sum()
}
