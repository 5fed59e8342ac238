//! The world that all callers share, what was done to its keepers, and what went wrong.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    os::{fd::OwnedFd, unix::fs::symlink},
    path::PathBuf,
    sync::Mutex,
};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::Value;

use super::census::{self, Part, Process};
use crate::support::{World, kill};

pub struct Arena {
    pub world: World,
    killed: Mutex<HashSet<u64>>,
    suspended: Mutex<Vec<OwnedFd>>,
    faults: Mutex<Vec<String>>,
    tally: Mutex<BTreeMap<String, usize>>,
}

impl Arena {
    pub fn new() -> Self {
        let world = World::new();
        world.write("worker.sh", include_str!("worker.sh"));
        symlink(world.program.with_file_name("examples/fixture"), world.project.join("sccache"))
            .unwrap();
        fs::create_dir(world.project.join("ledger")).unwrap();
        let (killed, suspended, faults, tally) = Default::default();
        Self { world, killed, suspended, faults, tally }
    }

    /// Notes a broken promise. The round goes on, so that it ends with its tasks stopped.
    pub fn fault(&self, fault: String) {
        let mut faults = self.faults.lock().unwrap();
        if !faults.contains(&fault) {
            faults.push(fault);
        }
    }

    pub fn faults(&self) -> Vec<String> {
        self.faults.lock().unwrap().clone()
    }

    pub fn count(&self, what: impl Into<String>, times: usize) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += times;
    }

    pub fn tally(&self) -> BTreeMap<String, usize> {
        self.tally.lock().unwrap().clone()
    }

    /// The folders of the project's tasks in the state.
    pub fn slots(&self) -> Vec<PathBuf> {
        let entries = |dir| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
        let projects = entries(self.world.state().join("projects"));
        let own = projects.filter(|it| it.to_str().unwrap().contains("projects/project_"));
        own.flat_map(|project| entries(project.join("tasks"))).collect()
    }

    pub fn records(&self) -> Vec<Value> {
        let read = |slot: PathBuf| {
            let parsed = serde_json::from_slice(&fs::read(slot.join("status.json")).ok()?);
            parsed.map_err(|cause| self.fault(format!("{slot:?} is unreadable: {cause}"))).ok()
        };
        self.slots().into_iter().filter_map(read).collect()
    }

    pub fn record(&self, name: &str) -> Value {
        self.records().into_iter().find(|record| record["name"] == name).unwrap_or_default()
    }

    /// Kills or suspends the keeper that `record` names, if that is still what its pid means.
    pub fn strike_keeper(&self, record: &Value, signal: Signal) -> Option<()> {
        let pid = record["keeper"]["pid"].as_u64()?;
        let handle = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
        Process::of(&self.world, pid as u32).filter(|it| it.part == Part::Keeper)?;
        pidfd_send_signal(&handle, signal).ok()?;
        let verb = if signal == Signal::KILL {
            self.killed.lock().unwrap().insert(pid);
            "killed"
        } else {
            self.suspended.lock().unwrap().push(handle);
            "suspended"
        };
        let phase = record["state"].as_str().filter(|it| it.starts_with("st"));
        self.count(format!("keepers {verb} while {}", phase.unwrap_or("otherwise")), 1);
        Some(())
    }

    pub fn has_killed(&self, keeper: u64) -> bool {
        self.killed.lock().unwrap().contains(&keeper)
    }

    pub fn end_shared_daemons(&self) {
        census::shared_daemons(&self.world).into_iter().for_each(kill);
    }

    /// Within a round, only taskward itself resumes them.
    pub fn resume_keepers(&self) {
        for handle in self.suspended.lock().unwrap().drain(..) {
            let _ = pidfd_send_signal(handle, Signal::CONT);
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.resume_keepers();
        self.end_shared_daemons();
    }
}
