//! What a record says of a run's listeners, beside their ports and the main URL.

use serde::{Deserialize, Serialize};

use crate::http::Url;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listeners {
    /// Every URL that has answered, best first. Empty when the main URL is the only one.
    pub urls: Vec<String>,
    /// The open ports that are not the service's, such as one for metrics.
    pub side_ports: Vec<u16>,
    /// The ports on which it served, and that have closed since.
    pub closed_ports: Vec<u16>,
    /// The ports that have answered only with 503 so far.
    pub unavailable_ports: Vec<u16>,
    /// The origins of its HTTP servers that listen, and have not answered since they began to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub silent_urls: Vec<String>,
    /// The URLs on this machine that it gave as its own, and that may lead to another server.
    pub foreign_urls: Vec<String>,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Where a task has answered HTTP, in this run or an earlier one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownServers {
    /// Of the command that answered. Another command may speak another protocol on the same port.
    pub command_hash: u64,
    /// The latest first.
    pub origins: Vec<String>,
    /// Beside them it had a listener that never answered.
    pub has_other_listeners: bool,
}

impl KnownServers {
    pub fn urls(&self) -> impl Iterator<Item = Url> {
        self.origins.iter().filter_map(|origin| origin.parse().ok())
    }
}
