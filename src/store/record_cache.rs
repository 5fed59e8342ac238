//! Records that are kept from one list to the next, since reading them is most of its cost.

use std::{
    collections::HashMap,
    ffi::OsString,
    io::read_to_string,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{
    Project, Record, TaskDir,
    task_dir::{ALIVE, STATUS},
};
use crate::{
    error::Result,
    os::{LivenessLock, OpenFolder, files::FileVersion},
};

/// Two versions of a file can look alike only if both were written within one tick of the file
/// system's clock. So a record is kept only once it is older than the longest such tick.
const SETTLED_AGE: Duration = Duration::from_secs(2);

/// A record is reused for as long as its file has not changed.
#[derive(Default)]
pub struct RecordCache(HashMap<OsString, Kept>);

struct Kept {
    file: FileVersion,
    record: Arc<Record>,
}

/// One list's reading of records. Only those that it reads stay in the cache.
pub struct RecordReader {
    earlier: RecordCache,
    current: RecordCache,
    /// The folder of tasks that was last read from.
    folder: Option<(Project, OpenFolder)>,
    /// Whether a keeper may have a later record than one that was read.
    pub has_met_outdated: bool,
}

impl RecordReader {
    pub fn new(earlier: RecordCache) -> Self {
        let current = RecordCache(HashMap::with_capacity(earlier.0.len()));
        Self { earlier, current, folder: None, has_met_outdated: false }
    }

    pub fn into_cache(self) -> RecordCache {
        self.current
    }

    /// What [`TaskDir::read`] gives.
    pub fn read(&mut self, dir: &TaskDir) -> Result<Option<Arc<Record>>> {
        if let Some(record) = self.read_usual(dir) {
            return Ok(Some(record));
        }
        self.has_met_outdated |= dir.is_record_outdated();
        Ok(dir.read()?.map(Arc::new))
    }

    /// The record of a task that has ended or has its keeper, if nothing is wrong with it.
    fn read_usual(&mut self, dir: &TaskDir) -> Option<Arc<Record>> {
        if self.folder.as_ref().is_none_or(|(project, _)| project != dir.project()) {
            let folder = OpenFolder::at(&dir.project().tasks_dir()).ok()?;
            self.folder = Some((dir.project().clone(), folder));
        }
        let (_, folder) = self.folder.as_ref()?;
        let (name, now) =
            (Path::new(dir.path().file_name()?), SystemTime::UNIX_EPOCH.elapsed().ok()?);
        let status = name.join(STATUS);
        let file = folder.version_of(&status).filter(|file| !file.is_read_only)?;
        let (key, record) = match self.earlier.0.remove_entry(dir.path().as_os_str()) {
            Some((key, kept)) if kept.file == file => (key, kept.record),
            _ => {
                let text = read_to_string(folder.open(&status).ok()?).ok()?;
                (dir.path().into(), Arc::<Record>::new(serde_json::from_str(&text).ok()?))
            }
        };
        if now.saturating_sub(file.changed_at) > SETTLED_AGE {
            self.current.0.insert(key, Kept { file, record: record.clone() });
        }
        let has_keeper = || LivenessLock::is_held_on(&folder.open(&name.join(ALIVE))?);
        (!record.state.is_active() || has_keeper().ok()?).then_some(record)
    }
}
