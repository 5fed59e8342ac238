//! What became of a run's processes at its end.

use serde::{Deserialize, Serialize};

/// The processes that the end of a run names, since their fate is not what one would assume.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepReport {
    /// They had detached, or had outlived the command, and were ended.
    #[serde(skip_serializing_if = "ProcessList::is_empty")]
    pub swept: ProcessList,
    /// They outlasted `stop_timeout`, and were killed.
    #[serde(skip_serializing_if = "ProcessList::is_empty")]
    pub held_out: ProcessList,
    /// They serve others too, and were left running.
    #[serde(skip_serializing_if = "ProcessList::is_empty")]
    pub released: ProcessList,
}

/// The pids and names of the first few processes, and the number of the rest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessList {
    first: Vec<(u32, String)>,
    more: usize,
}

impl SweepReport {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl ProcessList {
    const LONGEST: usize = 8;

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    pub fn push(&mut self, pid: u32, name: impl FnOnce() -> String) {
        if self.first.len() < Self::LONGEST {
            self.first.push((pid, name()));
        } else {
            self.more += 1;
        }
    }

    /// Entries such as `sleep (pid 12)`, of which the last may be `3 more`.
    pub fn entries(&self) -> Vec<String> {
        let named = self.first.iter().map(|(pid, name)| format!("{name} (pid {pid})"));
        named.chain((self.more > 0).then(|| format!("{} more", self.more))).collect()
    }
}
