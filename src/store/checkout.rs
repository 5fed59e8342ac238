//! A project on one machine, as the hosts that run its tasks know it.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Lock, Store, files};
use crate::{error::Result, os};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkout {
    /// Random, since a laptop's name changes with its network and containers share one.
    machine_id: String,
    /// Only for messages.
    machine_name: Option<String>,
    project: PathBuf,
}

impl PartialEq for Checkout {
    fn eq(&self, other: &Self) -> bool {
        (&self.machine_id, &self.project) == (&other.machine_id, &other.project)
    }
}

impl fmt::Display for Checkout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let machine = self.machine_name.as_deref().unwrap_or("another machine");
        write!(f, "the checkout {} on {machine}", self.project.display())
    }
}

impl Store {
    pub fn checkout(&self, project: &Path) -> Result<Checkout> {
        let machine_id = self.machine_id()?;
        Ok(Checkout { machine_id, machine_name: os::machine_name(), project: project.into() })
    }

    fn machine_id(&self) -> Result<String> {
        let path = self.root().join("checkout-id");
        if let Some(id) = files::read(&path)? {
            return Ok(id);
        }
        let _lock = Lock::take_blocking(&path.with_extension("lock"))?;
        files::read(&path)?.map(Ok).unwrap_or_else(|| {
            let id = format!("{:016x}", os::random());
            files::write(&path, &id).map(|()| id)
        })
    }
}
