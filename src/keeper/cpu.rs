//! Recent readings of a run's processor time, so that a caller gets a rate without waiting.

use std::time::Duration;

use crate::os::{Meter, Process};

/// A run that uses more than this percentage is read often, since its use may fall at any moment.
const BUSY_PERCENT: f32 = 2.0;
/// Ended children are counted in hundredths of a second, so a shorter span gives mostly noise.
const SHORTEST_SPAN: Duration = Duration::from_millis(250);

pub struct CpuReadings {
    earlier: Meter,
    latest: Meter,
}

impl CpuReadings {
    /// For a run that is about to begin, and so has used nothing.
    pub fn new() -> Self {
        Self { earlier: Meter::start(&[]), latest: Meter::start(&[]) }
    }

    /// Takes a reading, and tells whether the run was busy since the one before.
    pub fn read(&mut self, processes: &[Process]) -> bool {
        self.earlier = std::mem::replace(&mut self.latest, Meter::start(processes));
        self.latest.cpu_percent_since(&self.earlier) > BUSY_PERCENT
    }

    /// The newest reading that is old enough to measure from.
    pub fn baseline(&self) -> Meter {
        if self.latest.age() < SHORTEST_SPAN { &self.earlier } else { &self.latest }.clone()
    }
}
