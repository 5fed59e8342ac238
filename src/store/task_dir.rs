//! One task's folder.
//!
//! ```text
//! status.json   the record; written by the keeper, or with the turn when there is none
//! alive         locked for as long as a keeper lives
//! turn          locked by the front end that decides whether to start the task
//! sock          the keeper's socket
//! spare         disk space set aside for the record of the end
//! seen, told    the last run whose end was read, and whose end was in a notice
//! failing       the paths whose last check failed
//! owner         the conversation that a hook saw start a run
//! ```

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Event, EventKind, Lock, Project, Record, Store, files};
use crate::{
    error::{Error, Result},
    os::LivenessLock,
    task::{Signal, State},
};

const STATUS: &str = "status.json";
const ALIVE: &str = "alive";
const TURN: &str = "turn";
const SPARE: &str = "spare";
const OWNER: &str = "owner";

/// The place of one name in one project, whether or not it was ever used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskDir {
    project: Project,
    id: String,
    path: PathBuf,
}

impl TaskDir {
    pub const SOCKET: &str = "sock";

    pub(super) fn new(project: Project, id: String) -> Self {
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

    /// The truth about the task: a record that claims a keeper and has none reads as lost.
    pub fn read(&self) -> Result<Option<Record>> {
        let mut claim = self.read_as_written()?;
        while claim.as_ref().is_some_and(|it| it.state.is_active()) && !self.has_keeper()? {
            // The keeper may have ended cleanly between the two looks.
            let again = self.read_as_written()?;
            if again == claim {
                return Ok(again.map(Record::into_lost));
            }
            claim = again;
        }
        Ok(claim)
    }

    /// For the keeper itself, which would lose its lock by asking about it.
    pub fn read_as_written(&self) -> Result<Option<Record>> {
        let path = self.path.join(STATUS);
        let parse = |text: String| serde_json::from_str(&text);
        files::read(&path)?.map(parse).transpose().map_err(|cause| {
            Error::internal(format!(
                "{} is corrupt ({cause}); stop the task with purge to forget it",
                path.display()
            ))
        })
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        let path = self.path.join(STATUS);
        let text = serde_json::to_vec(record).map_err(io::Error::from);
        let write = |text: Vec<u8>| match files::replace(&path, &text) {
            Err(error) if !record.state.is_active() => self.write_over_spare(&text).or(Err(error)),
            written => written,
        };
        text.and_then(write).map_err(|cause| Error::state("write", &path, &cause))
    }

    /// Makes sure that a full disk cannot cost the task its exit status.
    pub fn set_space_aside(&self, record: &Record) {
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
        if let Some(keeper) = self.read().ok().flatten().and_then(|record| record.keeper) {
            let _ = keeper.signal(Signal::CONT.number());
        }
    }

    /// Whether it counts as live and has no keeper.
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

    /// Whether someone removed the state from under the keeper, which nobody can reach any more.
    pub fn is_removed(&self) -> bool {
        self.path.join(ALIVE).try_exists().is_ok_and(|exists| !exists)
    }

    /// Removes what only a kept task needs.
    pub fn remove_runtime_files(&self) {
        for path in [self.path.join(Self::SOCKET), self.path.join(SPARE), self.live_entry()] {
            let _ = fs::remove_file(path);
        }
    }

    pub(super) fn live_entry(&self) -> PathBuf {
        self.store().live_dir().join(self.id())
    }

    /// Waits for the right to start, clear or remove the task.
    pub async fn lock(&self) -> Result<TaskLock> {
        self.store().create()?;
        let path = self.path.join(TURN);
        let mut lock = pin!(Lock::take(&path));
        loop {
            match timeout(Duration::from_secs(1), &mut lock).await {
                Ok(lock) => return Ok(TaskLock { lock: lock?, dir: self.clone() }),
                // A new keeper has a share of the turn.
                Err(_) => self.resume_keeper(),
            }
        }
    }

    /// `None` if someone else has the turn.
    pub fn try_lock(&self) -> Result<Option<TaskLock>> {
        self.store().create()?;
        let lock = Lock::try_take(&self.path.join(TURN))?;
        Ok(lock.map(|lock| TaskLock { lock, dir: self.clone() }))
    }

    /// Tells the task's project, and the one that it was started from.
    pub fn record_event(&self, record: &Record, news: EventKind) {
        let event = Event::new(record, news);
        self.project.append(&event);
        if record.origin.project != record.project {
            self.store().project(&record.origin.project).append(&event);
        }
    }

    /// Marks the end of `run`, and with it those of all earlier runs.
    pub fn mark(&self, mark: Mark, run: u32) {
        if !self.has_mark(mark, run) {
            let _ = files::replace(&self.path.join(mark.file()), run.to_string().as_bytes());
        }
    }

    pub fn has_mark(&self, mark: Mark, run: u32) -> bool {
        let text = files::read(&self.path.join(mark.file())).ok().flatten();
        text.and_then(|text| text.parse::<u32>().ok()).is_some_and(|marked| marked >= run)
    }

    /// False only if `run` is known to be the business of a conversation other than `asker`.
    pub fn belongs_to(&self, run: u32, starter: Option<&str>, asker: Option<&str>) -> bool {
        asker.is_none()
            || starter == asker
            || self.owner(run).as_deref().or(starter).is_none_or(|it| Some(it) == asker)
    }

    /// Notes whose job `run` is, for a client that tells its hooks more than its servers.
    pub fn set_owner(&self, run: u32, conversation: &str) {
        let _ = files::replace(&self.path.join(OWNER), format!("{run} {conversation}").as_bytes());
    }

    pub fn owner(&self, run: u32) -> Option<String> {
        let text = files::read(&self.path.join(OWNER)).ok()??;
        text.strip_prefix(&format!("{run} ")).map(str::to_owned)
    }
}

/// What has become of the news of an end.
#[derive(Debug, Clone, Copy)]
pub enum Mark {
    /// Its output was read after it ended.
    Seen,
    /// Some caller had a notice of it.
    Notified,
}

impl Mark {
    fn file(self) -> &'static str {
        match self {
            Self::Seen => "seen",
            Self::Notified => "told",
        }
    }
}

/// The sole right to start a task, and to change its files while it has no keeper.
#[derive(Debug)]
pub struct TaskLock {
    dir: TaskDir,
    lock: Lock,
}

impl TaskLock {
    pub fn task_dir(&self) -> &TaskDir {
        &self.dir
    }

    /// For a new keeper to hold until it has written its record. If its launcher is killed, nobody
    /// can then purge the task from under it, or take its port.
    pub fn share(&self) -> io::Result<fs::File> {
        self.lock.share()
    }

    /// Reads the record, first writing down and announcing a loss that nobody has recorded.
    pub fn settle(&self) -> Result<Option<Record>> {
        let Some(record) = self.dir.read()? else { return Ok(None) };
        let is_unrecorded = |written: Record| written.state.is_active();
        if !record.state.is_active() && self.dir.read_as_written()?.is_some_and(is_unrecorded) {
            self.dir.write(&record)?;
            self.dir.remove_runtime_files();
            if record.state == State::Lost {
                self.dir.record_event(&record, EventKind::ended(&record));
            }
        }
        Ok(Some(record))
    }

    /// Forgets a task that has no keeper, and removes its logs.
    pub fn purge(self) -> Result<()> {
        let dir = &self.dir;
        if let Ok(Some(record)) = dir.read() {
            let logs = &record.log.dir;
            let failure = |cause| Error::io(format_args!("remove {}", logs.display()), &cause);
            record.log.remove().map_err(failure)?;
            record.port.into_iter().for_each(|port| dir.store().release_port(port, dir));
            dir.store().project(&record.origin.project).remove_external(dir);
        }
        dir.remove_runtime_files();
        // The lock goes last, when the turn is dropped.
        for entry in fs::read_dir(&dir.path).into_iter().flatten().flatten() {
            if entry.file_name() != TURN && entry.file_name() != STATUS {
                let _ = fs::remove_file(entry.path());
            }
        }
        let status = dir.path.join(STATUS);
        match fs::remove_file(&status) {
            Err(cause) if status.exists() => Err(Error::state("remove", &status, &cause)),
            _ => Ok(()),
        }
    }
}

impl Drop for TaskLock {
    /// A start that came to nothing leaves nothing, and nor does a killed keeper.
    fn drop(&mut self) {
        let dir = &self.dir;
        if dir.has_keeper() == Ok(false) {
            dir.remove_runtime_files();
            if !dir.path.join(STATUS).exists() {
                let _ = fs::remove_file(dir.path.join(ALIVE));
                let _ = fs::remove_file(dir.path.join(TURN));
                let _ = fs::remove_dir(&dir.path);
            }
        }
    }
}
