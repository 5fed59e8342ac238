//! How much processor time and memory tasks use.

use std::{collections::HashMap, path::PathBuf};

use crate::{
    os::{Meter, Process},
    store::Store,
};

/// A project, a task's name, and a run.
pub type RunKey = (PathBuf, String, u32);

/// Measures all of the user's live tasks, again and again.
pub struct UsageSampler {
    store: Store,
    meters: HashMap<RunKey, Meter>,
}

impl UsageSampler {
    pub fn new(store: Store) -> Self {
        Self { store, meters: HashMap::new() }
    }

    /// Each run's processor percentage since the last sample, and its memory in bytes. A run that
    /// is new since then is left out.
    pub fn sample(&mut self) -> HashMap<RunKey, (f64, u64)> {
        let (mut last, mut samples) = (std::mem::take(&mut self.meters), HashMap::new());
        let dirs = self.store.active_task_dirs().unwrap_or_default();
        for record in dirs.iter().filter_map(|dir| dir.read().ok()?) {
            let Some(processes) = record.processes() else { continue };
            let key = (record.project, record.name.to_string(), record.run);
            let mut meter = last.remove(&key);
            samples.extend(meter.as_mut().map(|meter| (key.clone(), read(meter, &processes))));
            self.meters.insert(key, meter.unwrap_or_else(|| Meter::start(&processes)));
        }
        samples
    }
}

/// The processor percentage, to one decimal, and the memory in bytes.
pub fn read(meter: &mut Meter, processes: &[Process]) -> (f64, u64) {
    let usage = meter.read(processes);
    ((f64::from(usage.cpu_percent) * 10.0).round() / 10.0, usage.memory_bytes)
}
