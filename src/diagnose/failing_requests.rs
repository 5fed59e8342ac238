//! The requests whose last answer was a server error. A reload clears the errors that they logged,
//! but does not show that they work again, so they are kept apart.

use indexmap::IndexMap;

use crate::task::Timestamp;

/// The oldest are forgotten past this many.
const MAX_FAILING: usize = 64;

/// Requests such as `GET /cart?page=2`, the latest to fail last.
#[derive(Clone, Default)]
pub(super) struct FailingRequests(IndexMap<String, Timestamp>);

impl FailingRequests {
    pub fn failed(&mut self, request: &str, at: Timestamp) {
        self.answered(request);
        if self.0.len() == MAX_FAILING {
            self.0.shift_remove_index(0);
        }
        self.0.insert(with_method(request), at);
    }

    pub fn answered(&mut self, request: &str) {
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
