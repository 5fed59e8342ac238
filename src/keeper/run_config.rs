//! What a keeper is told of a run. This is part of its protocol, so fields are only ever added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    store::{Definition, Retention},
    task::{EnvValue, Name},
};

/// All that a keeper needs to start a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunConfig {
    pub definition: Definition,
    pub port: Option<u16>,
    pub env_files: Vec<Vec<(String, EnvValue)>>,
    /// The dependencies that must be up first.
    pub needs: Vec<Dependency>,
    /// All that it depends on, directly or not.
    pub upstream: Vec<Name>,
    #[serde(default)]
    pub task_ports: TaskPorts,
    #[serde(default)]
    pub queue: Option<QueueConfig>,
    pub log_limit: u64,
    pub retention: Retention,
}

/// The queue in which a job waits for a slot.
#[derive(Clone, Serialize, Deserialize)]
pub struct QueueConfig {
    pub name: Name,
    pub slots: usize,
}

/// The declared ports of a project's tasks, whether those run or not.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskPorts {
    pub all: BTreeMap<Name, u16>,
    /// The tasks whose port the definition refers to.
    pub named: Vec<Name>,
    /// The `PORT` of the task that the definition's `env_of` names.
    pub borrowed: Option<u16>,
}

/// A direct dependency, and the first of its runs that can satisfy the dependant.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dependency {
    pub name: Name,
    pub run: u32,
}
