//! What a record says of a run's listeners, beside their ports and the main URL.

use serde::{Deserialize, Serialize};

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
    /// The URLs on this machine that it gave as its own, and that may lead to another server.
    pub foreign_urls: Vec<String>,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
