//! What happened in a project without a caller asking for it: the source of notices and hook text.
//!
//! Anyone appends whole lines to `events`. A reader keeps a position, in memory or as a named mark.

use std::{
    fmt,
    fs::{self, File},
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{Lock, Project, Record, Store, TaskDir, files};
use crate::task::{End, Kind, Name, Reason, State, Timestamp};

const CURRENT: &str = "events";
const PREVIOUS: &str = "events.old";
const ROTATE_AT: u64 = 128 * 1024;
/// Enough of a file's start to hold the time of its first event.
const SIGNATURE_BYTES: usize = 40;
const RECENT: Duration = Duration::from_secs(24 * 3600);

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub project: PathBuf,
    pub name: Name,
    pub kind: Kind,
    pub run: u32,
    /// The id of the task's log, which tells it from a later task of its name.
    #[serde(default)]
    pub log: u32,
    pub conversation: Option<String>,
    pub news: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// A run ended by itself.
    Ended { end: End, sequel: AfterEnd },
    /// Anything else, in words that follow the task's name.
    Note(String),
}

/// What follows the end of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AfterEnd {
    None,
    Restart,
    GaveUp,
}

/// How far a reader has come. The default is the oldest event that is kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// A hash of the file's start. Its inode would not do, since the next file may get the same.
    file: u64,
    offset: u64,
}

impl Event {
    /// The sentence that follows an end wherever that is reported without the output.
    pub const REMINDER: &str =
        "Read the output with task_logs; an exit is not proof that the work is right.";

    fn new(record: &Record, news: EventKind) -> Self {
        Self {
            at: Timestamp::now(),
            project: record.project.clone(),
            name: record.name.clone(),
            kind: record.spec().kind,
            run: record.run,
            log: record.log.id,
            conversation: record.origin.conversation.clone(),
            news,
        }
    }

    pub fn task_dir(&self, store: &Store) -> TaskDir {
        store.project(&self.project).task_dir(&self.name)
    }

    pub fn after_end(&self) -> AfterEnd {
        match self.news {
            EventKind::Ended { sequel, .. } => sequel,
            EventKind::Note(_) => AfterEnd::None,
        }
    }

    /// Whether it is still worth telling someone who has missed it.
    pub fn is_recent(&self) -> bool {
        Timestamp::now().since(self.at) < RECENT
    }

    /// Whether its task was forgotten since, even if another has the name now.
    pub fn is_purged(&self, dir: &TaskDir) -> bool {
        match dir.read() {
            Ok(Some(record)) => record.log.id != self.log,
            // A task on another host has a folder here, for its marks, and no record.
            _ => !dir.path().exists(),
        }
    }
}

impl EventKind {
    /// The end of the record's current run.
    pub fn ended(record: &Record) -> Self {
        let end = record.ended_run(record.run).map(|ending| ending.end.clone());
        let end = end.unwrap_or_else(|| End::bare(record.state));
        let sequel = match record.state {
            State::Backoff if record.restart_at.is_some() => AfterEnd::Restart,
            State::Failed if matches!(record.reason, Some(Reason::GaveUp { .. })) => {
                AfterEnd::GaveUp
            }
            _ => AfterEnd::None,
        };
        Self::Ended { end, sequel }
    }
}

/// An end shows only the name, the state and the exit status, and no text that the task wrote.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.name)?;
        match &self.news {
            EventKind::Ended { end, sequel: AfterEnd::None } => write!(f, "{end}"),
            EventKind::Ended { end, sequel: AfterEnd::Restart } => {
                write!(f, "{end} and is restarted")
            }
            EventKind::Ended { end, sequel: AfterEnd::GaveUp } => {
                write!(f, "{end}; gave up restarting it (max_restarts)")
            }
            EventKind::Note(text) => f.write_str(text),
        }
    }
}

impl TaskDir {
    /// Appends an event to the journal of the task's project, and of the one that it was started from.
    pub fn record_event(&self, record: &Record, news: EventKind) {
        let event = Event::new(record, news);
        self.project().append(&event);
        if record.origin.project != record.project {
            self.store().project(&record.origin.project).append(&event);
        }
    }
}

impl Project {
    /// Appends a note on a task that may have no record.
    pub fn note(&self, root: &Path, name: &Name, text: String) {
        let (project, name, news) = (root.to_owned(), name.clone(), EventKind::Note(text));
        self.append(&Event {
            at: Timestamp::now(),
            project,
            name,
            kind: Kind::Service,
            run: 0,
            log: 0,
            conversation: None,
            news,
        });
    }

    /// A failure is ignored, since an end is also in the status file.
    pub fn append(&self, event: &Event) {
        let path = self.dir().join(CURRENT);
        // Someone removed the state, and an event must not bring part of it back.
        if !self.store().root().exists() {
            return;
        }
        let Ok(mut file) = files::open(&path, files::private().append(true)) else { return };
        // The newline comes first too, so that a line cut by a full disk spoils no other.
        let line = format!("\n{}\n", serde_json::to_string(event).unwrap_or_default());
        if file.write_all(line.as_bytes()).is_ok() && is_full(&file) && is_full_at(&path) {
            let _ = fs::rename(path, self.dir().join(PREVIOUS));
        }
    }

    /// The events after `position`, which moves past them.
    pub fn events(&self, position: &mut Position) -> Vec<Event> {
        let open = |name| {
            let (mut file, mut start) =
                (File::open(self.dir().join(name)).ok()?, [0; SIGNATURE_BYTES]);
            file.read_exact(&mut start).ok()?;
            Some((files::hash(&start), file))
        };
        let current = open(CURRENT);
        let is_in_current = current.as_ref().is_some_and(|(id, _)| *id == position.file);
        let previous = if is_in_current { None } else { open(PREVIOUS) };
        let mut events = Vec::new();
        for (id, mut file) in previous.into_iter().chain(current) {
            let offset = if id == position.file { position.offset } else { 0 };
            let mut bytes = Vec::new();
            let _ = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_to_end(&mut bytes));
            let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |last| last + 1);
            let lines = bytes[..whole].split(|&byte| byte == b'\n');
            events.extend(lines.filter_map(|line| serde_json::from_slice(line).ok()));
            *position = Position { file: id, offset: offset + whole as u64 };
        }
        events
    }

    /// The events after the mark of `reader`, which moves past them. Each is given once, even to
    /// concurrent readers. To keep that promise, none is given if the mark cannot be written.
    pub fn take_events(&self, reader: &str) -> Vec<Event> {
        let path = self.marks_dir().join(files::id(reader, reader.as_bytes()));
        let mark = || {
            let text = files::read(&path).ok().flatten();
            text.and_then(|text| serde_json::from_str::<Position>(&text).ok()).unwrap_or_default()
        };
        let from = mark();
        let mut position = from;
        let events = self.events(&mut position);
        let advance = || {
            let _lock = Lock::try_take(&path).ok()?.filter(|_| mark() == from)?;
            files::write(&path, serde_json::to_string(&position).ok()?).ok()
        };
        if position != from && advance().is_some() { events } else { Vec::new() }
    }

    pub(super) fn marks_dir(&self) -> PathBuf {
        self.dir().join("marks")
    }
}

fn is_full(file: &File) -> bool {
    file.metadata().is_ok_and(|it| it.len() > ROTATE_AT)
}

/// False once another writer has rotated the file that we have open.
fn is_full_at(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| is_full(&file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_kept_event_once_however_long_it_was_away() {
        let folder = tempfile::tempdir().unwrap();
        let project = Store::open(folder.path().into()).unwrap().project(folder.path());
        let event = |number: u64| Event {
            at: Timestamp::from_millis(number),
            project: PathBuf::new(),
            name: "job".parse().unwrap(),
            kind: Kind::Job,
            run: 1,
            log: 0,
            conversation: None,
            // Four of these fill a file.
            news: EventKind::Note("x".repeat(ROTATE_AT as usize / 4)),
        };
        let mut written = 0;
        for absence in [1, 2, 1, 4, 3, 8, 8, 1, 12, 0, 16, 2] {
            let read = written;
            written += absence;
            (read..written).for_each(|number| project.append(&event(number)));
            let oldest_kept = (written / 4 * 4).saturating_sub(4);
            let taken: Vec<_> = project.take_events("me").iter().map(|it| it.at.millis()).collect();
            assert_eq!(taken, (read.max(oldest_kept)..written).collect::<Vec<_>>());
        }
    }
}
