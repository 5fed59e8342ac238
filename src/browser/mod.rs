//! Loads a page in a headless browser, and reports what went wrong in it.
#![allow(dead_code, unused_imports)]

mod report;

use std::path::Path;

pub use report::{Fault, FaultKind, PageReport, PageRequest, Place, Unavailable};

use crate::store::Store;

/// It is safe to cancel.
pub async fn load(_: &Store, _: &PageRequest) -> Result<PageReport, Unavailable> {
    Err(Unavailable::NotInstalled)
}

/// Starts the browser and the project's context, without waiting for either.
pub async fn warm_up(_: &Store, _project: &Path) {}
