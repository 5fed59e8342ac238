//! The processes of a world as the kernel shows them, whatever taskward believes.

use std::{fs, os::unix::ffi::OsStrExt};

use crate::support::World;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    started: u64,
    pub part: Part,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    Keeper,
    Worker { task: String, run: String },
}

impl Process {
    /// `None` unless `pid` is a keeper or a worker of `world`.
    pub fn of(world: &World, pid: u32) -> Option<Self> {
        let started = Stat::of(pid)?.started;
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        let value = |name: &str| {
            environment.split(|&byte| byte == 0).find_map(|it| it.strip_prefix(name.as_bytes()))
        };
        value("HOME=").filter(|home| *home == world.home.as_os_str().as_bytes())?;
        let text = |name| Some(String::from_utf8_lossy(value(name)?).into_owned());
        let part = match text("CHAOS_TASK=").zip(text("TASKWARD_RUN=")) {
            Some((task, run)) => Part::Worker { task, run },
            None if fs::read(format!("/proc/{pid}/cmdline")).ok()? == b"taskward\0__keeper\0" => {
                Part::Keeper
            }
            None => return None,
        };
        Some(Self { pid, started, part })
    }

    /// False also for a worker's child that has become a shared daemon since.
    pub fn is_alive(&self) -> bool {
        Stat::of(self.pid).is_some_and(|it| it.started == self.started && it.is_alive())
            && !is_shared_daemon(self.pid)
    }

    pub fn task(&self) -> Option<&str> {
        match &self.part {
            Part::Worker { task, .. } => Some(task),
            Part::Keeper => None,
        }
    }
}

pub fn take(world: &World) -> Vec<Process> {
    pids().filter_map(|pid| Process::of(world, pid)).collect()
}

/// The stand-ins for sccache that workers have started, which no stop may end.
pub fn shared_daemons(world: &World) -> Vec<u32> {
    let is_ours =
        |pid: &u32| fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|it| it == world.project);
    pids().filter(is_ours).filter(|&pid| is_shared_daemon(pid)).collect()
}

fn is_shared_daemon(pid: u32) -> bool {
    fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"sccache\n")
}

pub fn zombies_of(parents: &[u32]) -> Vec<u32> {
    let is_theirs = |stat: Stat| !stat.is_alive() && parents.contains(&stat.parent);
    pids().filter(|&pid| Stat::of(pid).is_some_and(is_theirs)).collect()
}

pub fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count)
}

pub fn is_suspended(pid: u32) -> bool {
    Stat::of(pid).is_some_and(|stat| stat.state == "T")
}

fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").unwrap().filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok())
}

struct Stat {
    state: String,
    parent: u32,
    started: u64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let (parent, started) = (fields[1].parse().ok()?, fields[19].parse().ok()?);
        Some(Self { state: fields[0].into(), parent, started })
    }

    fn is_alive(&self) -> bool {
        !["Z", "X"].contains(&self.state.as_str())
    }
}
