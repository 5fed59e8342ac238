//! The last minutes of each live task's processor and memory use.
//!
//! One sampler serves every page. It runs only while one is open and for a while after, so that a
//! tab that comes back to the front has its history, and a server for agents alone does nothing.

use std::{
    collections::{HashMap, VecDeque},
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde::Serialize;
use tokio::time::sleep;

use crate::supervisor::{RunKey, Supervisor, UsageSampler, off_thread};

const INTERVAL: Duration = Duration::from_secs(2);
/// The first reading is not kept waiting for a whole interval.
const FIRST_INTERVAL: Duration = Duration::from_millis(300);
const SAMPLES: usize = 60;
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Default)]
pub struct Gauges(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    /// When a page last looked. Absent while the sampler is not running.
    wanted_at: Option<Instant>,
    histories: HashMap<RunKey, History>,
}

/// Oldest first.
#[derive(Clone, Default, Serialize)]
pub struct History {
    cpu_percent: VecDeque<f64>,
    memory_bytes: VecDeque<u64>,
}

impl Gauges {
    pub fn keep_running(&self, supervisor: &Supervisor) {
        if self.shared().wanted_at.replace(Instant::now()).is_none() {
            tokio::spawn(off_thread(self.clone().run(supervisor.usage_sampler())));
        }
    }

    pub fn history(&self, project: &Path, name: &str, run: u32) -> Option<History> {
        self.shared().histories.get(&(project.into(), name.into(), run)).cloned()
    }

    async fn run(self, mut sampler: UsageSampler) {
        let mut pause = FIRST_INTERVAL;
        while self.shared().wanted_at.is_some_and(|at| at.elapsed() < IDLE_TIMEOUT) {
            self.add(sampler.sample());
            sleep(std::mem::replace(&mut pause, INTERVAL)).await;
        }
        *self.shared() = Shared::default();
    }

    fn add(&self, samples: HashMap<RunKey, (f64, u64)>) {
        let histories = &mut self.shared().histories;
        histories.retain(|key, _| samples.contains_key(key));
        for (key, (cpu_percent, memory_bytes)) in samples {
            histories.entry(key).or_default().add(cpu_percent, memory_bytes);
        }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl History {
    fn add(&mut self, cpu_percent: f64, memory_bytes: u64) {
        if self.cpu_percent.len() == SAMPLES {
            self.cpu_percent.pop_front();
            self.memory_bytes.pop_front();
        }
        self.cpu_percent.push_back(cpu_percent);
        self.memory_bytes.push_back(memory_bytes);
    }
}
