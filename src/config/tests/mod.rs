//! Files as people write them, and what each must give.

mod any_input;
mod draft;
mod env;
mod settings;
mod task_file;

use std::fs;

use proptest::{prelude::ProptestConfig, test_runner::RngSeed};
use tempfile::TempDir;

use crate::error::{ErrorCode, Result};

fn folder_with<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

/// `result` must be a `config_error` at `place`, which is `LINE:COLUMN`, that mentions `cause`.
#[track_caller]
fn assert_refused<T>(result: Result<T>, place: &str, cause: &str) {
    let Err(error) = result else { panic!("accepted, instead of: {cause}") };
    assert_eq!(error.code, ErrorCode::ConfigError);
    assert!(error.message.contains(&format!("{place}: ")), "not at {place}: {error}");
    assert!(error.message.contains(cause), "no {cause:?} in: {error}");
}

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}
