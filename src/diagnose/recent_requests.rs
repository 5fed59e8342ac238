//! A bounded set of the requests in an access log, with the time of each.

use indexmap::IndexMap;

use crate::task::Timestamp;

/// The oldest are forgotten past this many.
const MAX_REQUESTS: usize = 64;

/// Requests such as `GET /cart?page=2`, the latest last.
#[derive(Clone, Default)]
pub(super) struct RecentRequests(IndexMap<String, Timestamp>);

impl RecentRequests {
    pub fn add(&mut self, request: &str, at: Timestamp) {
        self.remove(request);
        if self.0.len() == MAX_REQUESTS {
            self.0.shift_remove_index(0);
        }
        self.0.insert(with_method(request), at);
    }

    pub fn remove(&mut self, request: &str) {
        if !self.0.is_empty() {
            self.0.shift_remove(&with_method(request));
        }
    }

    pub fn latest_first(&self) -> Vec<(String, Timestamp)> {
        self.0.clone().into_iter().rev().collect()
    }
}

/// Astro logs a GET by its path alone.
fn with_method(request: &str) -> String {
    if request.starts_with('/') { format!("GET {request}") } else { request.to_owned() }
}
