//! What must hold at every moment: one run to a name, and records that can be read.

use std::{
    collections::{HashMap, HashSet},
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
    time::Duration,
};

use serde_json::Value;

use super::{
    arena::Arena,
    census::{self, Part, Process},
};

const INTERVAL: Duration = Duration::from_millis(25);

/// What the records said during a round, since each keeps only its last few ends.
#[derive(Default)]
pub struct Sightings {
    pub keepers: HashSet<u64>,
    /// The markers of the runs that were ready, and so had started all that they start.
    pub ready: HashSet<String>,
    /// By the pid of the run's command.
    pub ends: HashMap<u64, Value>,
}

pub fn watch(arena: &Arena, round: impl FnOnce()) -> Sightings {
    let (in_progress, ended) = channel::<()>();
    thread::scope(|scope| {
        let watchdog = scope.spawn(move || {
            let mut sightings = Sightings::default();
            loop {
                let is_last = ended.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
                find_twins(arena);
                arena.records().iter().for_each(|record| sightings.note(record));
                if is_last {
                    return sightings;
                }
            }
        });
        {
            let _in_progress = in_progress;
            round();
        }
        watchdog.join().unwrap()
    })
}

fn find_twins(arena: &Arena) {
    let mut workers = census::take(&arena.world);
    // Those that outlast the whole census were all alive at its end.
    workers.retain(|process| process.part != Part::Keeper && process.is_alive());
    for (index, one) in workers.iter().enumerate() {
        let is_twin = |other: &&Process| other.task() == one.task() && other.part != one.part;
        if let Some(other) = workers[index..].iter().find(is_twin) {
            arena.fault(format!("two live runs: {:?} and {:?}", one.part, other.part));
        }
    }
}

impl Sightings {
    fn note(&mut self, record: &Value) {
        self.keepers.extend(record["keeper"]["pid"].as_u64());
        if record["state"] == "ready" {
            self.ready.extend(record["marker"].as_str().map(String::from));
        }
        for ending in record["history"].as_array().unwrap() {
            self.ends.extend(ending["pid"].as_u64().map(|pid| (pid, ending["end"].clone())));
        }
    }
}
