//! One task's folder.
//!
//! ```text
//! status.json   the record; written by the keeper, or else by the holder of the task lock;
//!               read-only while the keeper has a later one that it cannot write
//! alive         locked for as long as a keeper lives
//! turn          the task lock, held by the front end that decides whether to start the task
//! sock          the keeper's socket
//! spare         disk space set aside for the record of the end
//! panic         why the last keeper crashed
//! seen, told    the last run whose end was read, and whose end was in a notice
//! failing       the paths whose last check failed
//! owner         the conversation that a hook saw start a run
//! ```

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    pin::pin,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Project, Record, Store, files, later_version};
use crate::{
    error::{Error, Result},
    os::{
        self, Claim, ClaimKey, LivenessLock, Process,
        files::{FileId, FileVersion},
    },
    task::{Name, Reason, Signal},
};

pub(super) const STATUS: &str = "status.json";
pub(super) const ALIVE: &str = "alive";
pub(super) const LOCK: &str = "turn";
pub(super) const PANIC: &str = "panic";
const SPARE: &str = "spare";

/// The folder for one task name in one project. It need not exist.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskDir {
    project: Project,
    id: String,
    path: PathBuf,
}

impl TaskDir {
    pub const SOCKET: &str = "sock";

    fn new(project: Project, id: String) -> Self {
        Self { path: project.tasks_dir().join(&id), project, id }
    }

    /// Short, printable and unique within the store.
    pub fn id(&self) -> String {
        format!("{}.{}", self.project.id(), self.id)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn store(&self) -> &Store {
        self.project.store()
    }

    /// The task's record. One that says that the task is active, while no keeper lives, reads as lost.
    ///
    /// A record that this version cannot read is an error, so that no caller acts on it.
    pub fn read(&self) -> Result<Option<Record>> {
        let mut record = self.read_as_written()?;
        while record.as_ref().is_some_and(|it| it.state.is_active()) && !self.has_keeper()? {
            // The keeper may have ended cleanly between the two reads.
            let again = self.read_as_written()?;
            if again == record {
                return Ok(again.map(|record| self.as_lost(record)));
            }
            record = again;
        }
        Ok(record)
    }

    pub fn record_version(&self) -> Option<FileVersion> {
        FileVersion::at(&self.path.join(STATUS))
    }

    /// Reads without checking for a keeper. A keeper must use this, since the check drops its lock.
    pub fn read_as_written(&self) -> Result<Option<Record>> {
        let path = self.path.join(STATUS);
        let Some(text) = files::read(&path)? else { return Ok(None) };
        serde_json::from_str(&text)
            .map_err(|cause| {
                Error::internal(match later_version::summary(&text) {
                    Some(record) => {
                        format!("cannot read the task {}: {}", record.name, Reason::LaterVersion)
                    }
                    None => format!(
                        "{} is corrupt ({cause}); stop the task with purge to forget it",
                        path.display()
                    ),
                })
            })
            .map(Some)
    }

    /// A summary in the state `unknown`, if [`TaskDir::read`] fails because a later version wrote
    /// the record. It serves to list and to stop the task, and must never be written.
    pub fn read_later_version(&self) -> Option<Record> {
        let text = files::read(&self.path.join(STATUS)).ok()??;
        later_version::summary(&text).filter(|_| serde_json::from_str::<Record>(&text).is_err())
    }

    fn as_lost(&self, record: Record) -> Record {
        let panic = self.last_panic().filter(|(keeper, _)| *keeper == record.keeper);
        record.into_lost(panic.map(|(_, cause)| cause))
    }

    /// Stores why this process, the task's keeper, is about to crash.
    pub fn record_panic(&self, cause: &str) {
        let text = serde_json::to_vec(&(Process::current(), cause)).unwrap_or_default();
        let _ = files::replace(&self.path.join(PANIC), &text);
    }

    /// The last keeper that crashed, and the cause.
    pub fn last_panic(&self) -> Option<(Option<Process>, String)> {
        serde_json::from_str(&files::read(&self.path.join(PANIC)).ok()??).ok()
    }

    pub fn forget_panic(&self) {
        let _ = fs::remove_file(self.path.join(PANIC));
    }

    /// For the holder of the task lock.
    pub fn write(&self, record: &Record) -> Result<()> {
        self.write_if(record, || true)
    }

    /// For the keeper that locked the file `alive`, which must not write over a successor's record.
    pub fn write_as_keeper(&self, record: &Record, alive: FileId) -> Result<()> {
        self.write_if(record, || !self.is_removed(alive)).inspect_err(|_| {
            // This mark takes no disk space, and goes when the file is next replaced.
            if !self.is_removed(alive) {
                let _ = os::files::make_read_only(&self.path.join(STATUS));
            }
        })
    }

    /// Whether the keeper has failed to write a later record, as on a full disk.
    pub fn is_record_outdated(&self) -> bool {
        self.record_version().is_some_and(|file| file.is_read_only)
    }

    fn write_if(&self, record: &Record, is_allowed: impl Fn() -> bool) -> Result<()> {
        let path = self.path.join(STATUS);
        let text = serde_json::to_vec(record).map_err(io::Error::from);
        let write = |text: Vec<u8>| match files::replace_if(&path, &text, &is_allowed) {
            Err(error) if !record.state.is_active() && is_allowed() => {
                self.write_over_spare(&text).or(Err(error))
            }
            written => written,
        };
        text.and_then(write).map_err(|cause| Error::state("write", &path, &cause))
    }

    /// Reserves disk space for the last record, so that a full disk cannot lose the exit status.
    pub fn reserve_space(&self, record: &Record) {
        const GROWTH: usize = 4096;
        let size = serde_json::to_vec(record).map_or(0, |text| text.len()) + GROWTH;
        let file = files::private().write(true).open(self.path.join(SPARE));
        let _ = file.and_then(|mut file| file.write_all(&vec![b' '; size]));
    }

    fn write_over_spare(&self, text: &[u8]) -> io::Result<()> {
        let spare = self.path.join(SPARE);
        let mut file = fs::File::options().write(true).open(&spare)?;
        file.write_all(text)?;
        file.set_len(text.len() as u64)?;
        fs::rename(spare, self.path.join(STATUS))
    }

    pub fn has_keeper(&self) -> Result<bool> {
        let path = self.path.join(ALIVE);
        LivenessLock::is_held(&path).map_err(|cause| Error::state("read", &path, &cause))
    }

    /// Wakes the task's keeper if someone has suspended it.
    pub fn resume_keeper(&self) {
        let record = self.read().unwrap_or_else(|_| self.read_later_version());
        if let Some(keeper) = record.and_then(|record| record.keeper) {
            let _ = keeper.signal(Signal::CONT.number());
        }
    }

    /// Awaits something that needs the keeper to run, and wakes the keeper whenever that is slow.
    pub async fn resuming_keeper<T>(&self, future: impl Future<Output = T>) -> T {
        let (mut future, began) = (pin!(future), Instant::now());
        loop {
            // The pauses grow, so that a long wait costs few wake-ups.
            match timeout(Duration::from_secs(1).max(began.elapsed() * 3), &mut future).await {
                Ok(output) => return output,
                Err(_) => self.resume_keeper(),
            }
        }
    }

    /// Whether the task counts as live and has no keeper.
    pub fn may_be_lost(&self) -> bool {
        self.has_keeper() == Ok(false) && self.live_entry().exists()
    }

    /// Makes this process the task's keeper, unless it has one.
    pub fn become_keeper(&self) -> Result<Option<LivenessLock>> {
        let path = self.path.join(ALIVE);
        let lock =
            LivenessLock::take(&path).map_err(|cause| Error::state("lock", &path, &cause))?;
        if lock.is_some() {
            files::touch(&self.live_entry())?;
        }
        Ok(lock)
    }

    /// Whether someone deleted the state under the keeper that locked the file `alive`, so that
    /// nobody can reach that keeper. A namesake may have made the folder again since.
    pub fn is_removed(&self, alive: FileId) -> bool {
        alive.is_gone_from(&self.path.join(ALIVE))
    }

    /// The same for a task of this name in any project, whatever that project's path is.
    pub fn claim_key(&self) -> ClaimKey {
        ClaimKey(files::hash(self.store().root().join(&self.id).as_os_str().as_encoded_bytes()))
    }

    /// The keeper that claims this task in the folder `project`. While [`TaskDir::has_keeper`] is
    /// false, that is one whose state was deleted, or whose project had another path.
    pub fn claimant(&self, project: &Path) -> Option<Process> {
        Claim::open(project, self.claim_key()).ok()?.rival()
    }

    /// Removes the files that only an active task needs.
    pub fn remove_runtime_files(&self) {
        for path in [self.path.join(Self::SOCKET), self.path.join(SPARE), self.live_entry()] {
            let _ = fs::remove_file(path);
        }
    }

    pub(super) fn live_entry(&self) -> PathBuf {
        self.store().live_dir().join(self.id())
    }
}

impl Project {
    pub fn task_dir(&self, name: &Name) -> TaskDir {
        TaskDir::new(self.clone(), files::id(name.as_str(), name.as_str().as_bytes()))
    }

    pub fn task_dirs(&self) -> Result<Vec<TaskDir>> {
        let ids = files::names(&self.tasks_dir())?;
        Ok(ids.into_iter().map(|id| TaskDir::new(self.clone(), id)).collect())
    }

    /// This project's part of [`Store::active_task_dirs`].
    pub fn active_task_dirs(&self) -> Result<Vec<TaskDir>> {
        self.store().task_dirs_named_in(&self.store().live_dir(), &format!("{}.", self.id()))
    }

    /// Whether [`Project::active_task_dirs`] has any. Every call asks this, so it stops at the first.
    pub(super) fn has_active_task(&self) -> bool {
        let prefix = format!("{}.", self.id());
        let mut entries = fs::read_dir(self.store().live_dir()).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
    }

    /// The tasks that were started from this project into others.
    pub fn external_task_dirs(&self) -> Result<Vec<TaskDir>> {
        self.store().task_dirs_named_in(&self.external_dir(), "")
    }

    pub fn add_external(&self, dir: &TaskDir) -> Result<()> {
        files::touch(&self.external_dir().join(dir.id()))
    }

    pub(super) fn remove_external(&self, dir: &TaskDir) {
        let _ = fs::remove_file(self.external_dir().join(dir.id()));
    }

    fn external_dir(&self) -> PathBuf {
        self.dir().join("away")
    }
}

impl Store {
    /// The folder that [`TaskDir::id`] named, unless `id` is no such name.
    pub fn task_dir(&self, id: &str) -> Option<TaskDir> {
        let (project, task) = id.split_once('.')?;
        (files::is_id(project) && files::is_id(task))
            .then(|| TaskDir::new(Project::new(self.clone(), project.into()), task.into()))
    }

    /// The tasks that have a keeper, are about to get one, or have lost theirs unnoticed.
    pub fn active_task_dirs(&self) -> Result<Vec<TaskDir>> {
        self.task_dirs_named_in(&self.live_dir(), "")
    }

    pub(super) fn live_dir(&self) -> PathBuf {
        self.root().join("live")
    }

    fn task_dirs_named_in(&self, folder: &Path, prefix: &str) -> Result<Vec<TaskDir>> {
        let ids = files::names(folder)?.into_iter().filter(|id| id.starts_with(prefix));
        Ok(ids.filter_map(|id| self.task_dir(&id)).collect())
    }
}
