//! Parsed records that are kept from one list to the next, since parsing is most of its cost.

use std::{collections::HashMap, ffi::OsString, fs::File, io::Read, sync::Arc};

use super::{Record, TaskDir, task_dir::STATUS};
use crate::error::Result;

/// Room for a usual status file, which is then read without first asking for its size.
const USUAL_BYTES: usize = 4096;

/// Every file is still read each time, and a record is reused only if the bytes are the same.
#[derive(Default)]
pub struct RecordCache {
    earlier: HashMap<OsString, Parsed>,
    current: HashMap<OsString, Parsed>,
}

struct Parsed {
    bytes: Box<[u8]>,
    record: Arc<Record>,
}

impl RecordCache {
    /// Keeps only what was read since the last call of this.
    pub fn renewed(self) -> Self {
        Self { earlier: self.current, current: HashMap::new() }
    }

    /// What [`TaskDir::read`] gives.
    pub fn read(&mut self, dir: &TaskDir) -> Result<Option<Arc<Record>>> {
        match self.as_written(dir) {
            Some(record) if !record.state.is_active() || dir.has_keeper()? => Ok(Some(record)),
            _ => Ok(dir.read()?.map(Arc::new)),
        }
    }

    fn as_written(&mut self, dir: &TaskDir) -> Option<Arc<Record>> {
        let (path, mut bytes) = (dir.path().join(STATUS), Vec::with_capacity(USUAL_BYTES));
        File::open(&path).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
        let parsed = match self.earlier.remove(path.as_os_str()) {
            Some(parsed) if *parsed.bytes == *bytes => parsed,
            _ => {
                let record = serde_json::from_str(str::from_utf8(&bytes).ok()?).ok()?;
                Parsed { record: Arc::new(record), bytes: bytes.into() }
            }
        };
        let record = parsed.record.clone();
        self.current.insert(path.into(), parsed);
        Some(record)
    }
}
