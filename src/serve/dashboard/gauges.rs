//! The last minutes of each live task's processor and memory use.
//!
//! One sampler serves every page. It runs only while one is open and for a while after, so that a
//! tab that comes back to the front has its history, and a server for agents alone does nothing.

use std::{
    collections::{HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde::Serialize;
use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    os::Meter,
    store::{Record, Store},
};

const INTERVAL: Duration = Duration::from_secs(2);
/// The first reading is not kept waiting for a whole interval.
const FIRST_INTERVAL: Duration = Duration::from_millis(300);
const SAMPLES: usize = 60;
const LINGER: Duration = Duration::from_secs(3600);

/// A project, a task's name, and a run.
type Key = (PathBuf, String, u32);

#[derive(Clone, Default)]
pub struct Gauges(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    /// When a page last looked. Absent while the sampler is not running.
    wanted_at: Option<Instant>,
    histories: HashMap<Key, History>,
}

/// Oldest first.
#[derive(Clone, Default, Serialize)]
pub struct History {
    cpu_percent: VecDeque<f64>,
    memory_bytes: VecDeque<u64>,
}

impl Gauges {
    pub fn keep_running(&self, store: &Store) {
        if self.shared().wanted_at.replace(Instant::now()).is_none() {
            tokio::spawn(self.clone().run(store.clone()));
        }
    }

    pub fn history(&self, project: &Path, name: &str, run: u32) -> Option<History> {
        self.shared().histories.get(&(project.into(), name.into(), run)).cloned()
    }

    async fn run(self, store: Store) {
        let (mut meters, mut rest) = (HashMap::new(), FIRST_INTERVAL);
        while self.shared().wanted_at.is_some_and(|at| at.elapsed() < LINGER) {
            let (gauges, store) = (self.clone(), store.clone());
            meters =
                spawn_blocking(move || gauges.sample(&store, meters)).await.unwrap_or_default();
            sleep(std::mem::replace(&mut rest, INTERVAL)).await;
        }
        *self.shared() = Shared::default();
    }

    /// Takes the meters of the last round, and gives those of the runs that are alive now.
    fn sample(&self, store: &Store, mut last: HashMap<Key, Meter>) -> HashMap<Key, Meter> {
        let dirs = store.active_task_dirs().unwrap_or_default();
        let mut meters = HashMap::new();
        for record in dirs.iter().filter_map(|dir| dir.read().ok()?) {
            // A keeper in another pid namespace cannot be seen, and zeros would be a lie.
            let Some(members) = record.processes() else { continue };
            let Record { project, name, run, .. } = record;
            let key = (project, name.to_string(), run);
            let Some(mut meter) = last.remove(&key) else {
                meters.insert(key, Meter::start(&members));
                continue;
            };
            let usage = meter.read(&members);
            self.shared()
                .histories
                .entry(key.clone())
                .or_default()
                .add(usage.cpu_percent, usage.memory_bytes);
            meters.insert(key, meter);
        }
        self.shared().histories.retain(|key, _| meters.contains_key(key));
        meters
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl History {
    fn add(&mut self, cpu_percent: f32, memory_bytes: u64) {
        if self.cpu_percent.len() == SAMPLES {
            self.cpu_percent.pop_front();
            self.memory_bytes.pop_front();
        }
        self.cpu_percent.push_back((f64::from(cpu_percent) * 10.0).round() / 10.0);
        self.memory_bytes.push_back(memory_bytes);
    }
}
