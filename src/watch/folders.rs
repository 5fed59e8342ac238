//! The folders that are being watched. Each is watched on its own and not recursively, so that
//! ignored folders cost nothing. When the system's watches fail, all folders are polled instead.

use std::{
    collections::BTreeSet,
    io::ErrorKind::{NotADirectory, NotFound, PermissionDenied},
    path::{Path, PathBuf},
    sync::mpsc::{self, Sender},
    time::Duration,
};

use notify::{
    Config, ErrorKind, Event, EventKindMask, PollWatcher, RecommendedWatcher,
    RecursiveMode::NonRecursive, Watcher,
};
use tokio::sync::watch;

use super::events::{Events, is_replacement};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct Folders {
    /// Made on first use, because a user has few inotify instances and shares them with editors.
    backend: Option<Box<dyn Watcher + Send>>,
    mode: Mode,
    watched: BTreeSet<PathBuf>,
    pub sender: Sender<notify::Result<Event>>,
    /// Why changes are noticed late or not at all, and how to cure that.
    pub degraded: watch::Sender<Option<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Native,
    Polling,
    PollingWithErrors,
}

impl Folders {
    pub fn new() -> (Self, Events) {
        let (sender, events) = mpsc::channel();
        let (watched, degraded) = Default::default();
        (Self { backend: None, mode: Mode::Native, watched, sender, degraded }, events)
    }

    pub fn contains(&self, folder: &Path) -> bool {
        self.watched.contains(folder)
    }

    /// Watches `folder`, unless it is gone or unreadable.
    pub fn add(&mut self, folder: &Path) {
        if self.contains(folder) {
            return;
        }
        match self.register(folder) {
            Ok(()) => drop(self.watched.insert(folder.to_owned())),
            Err(error) if self.handle_error(&error) => self.add(folder),
            Err(_) => {}
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Path) -> bool) {
        let unwanted = self.watched.iter().filter(|folder| !keep(folder)).cloned().collect();
        self.remove(unwanted);
    }

    /// Drops the watches at and below `path` if `event` removed or replaced it. A watch stays with
    /// the old folder, and would miss all that happens in a new one.
    pub fn forget_if_replaced(&mut self, event: &Event, path: &Path) {
        if is_replacement(event) {
            let from_path = self.watched.range(path.to_owned()..);
            self.remove(from_path.take_while(|it| it.starts_with(path)).cloned().collect());
        }
    }

    /// Publishes `error` in `degraded`, and returns whether it caused a switch to polling.
    pub fn handle_error(&mut self, error: &notify::Error) -> bool {
        if is_gone_or_unreadable(error) {
            return false;
        }
        let cause = match &error.kind {
            ErrorKind::Io(cause) => cause.to_string(),
            ErrorKind::Generic(cause) => cause.clone(),
            _ => notify::Error::new(ErrorKind::MaxFilesWatch).to_string(),
        };
        let cause = cause.trim_end_matches('.');
        let was_native = self.mode == Mode::Native;
        match self.mode {
            Mode::Native => self.switch_to_polling(cause),
            Mode::Polling => {
                self.mode = Mode::PollingWithErrors;
                self.degraded.send_replace(Some(format!(
                    "some files can be neither watched nor polled ({cause}), so their changes may \
                     be missed; mend that, or leave them out of watch"
                )));
            }
            // Every poll meets the same errors again.
            Mode::PollingWithErrors => {}
        }
        was_native
    }

    fn switch_to_polling(&mut self, cause: &str) {
        self.mode = Mode::Polling;
        self.degraded.send_replace(Some(format!(
            "files are polled every {} ms because the system failed to watch them \
             ({cause}); if that is a limit of Linux, raise fs.inotify.max_user_instances and \
             fs.inotify.max_user_watches with sysctl",
            POLL_INTERVAL.as_millis()
        )));
        // The native watches stay until polling has begun, so that no change falls in between.
        let _native = self.backend.take();
        for folder in std::mem::take(&mut self.watched) {
            self.add(&folder);
        }
    }

    fn register(&mut self, folder: &Path) -> notify::Result<()> {
        let backend = match self.backend.take() {
            Some(backend) => backend,
            None => self.new_backend()?,
        };
        self.backend.insert(backend).watch(folder, NonRecursive)
    }

    fn new_backend(&self) -> notify::Result<Box<dyn Watcher + Send>> {
        let config = Config::default()
            .with_event_kinds(EventKindMask::CORE)
            .with_follow_symlinks(false)
            .with_poll_interval(POLL_INTERVAL);
        Ok(match self.mode {
            Mode::Native => Box::new(RecommendedWatcher::new(self.sender.clone(), config)?),
            _ => Box::new(PollWatcher::new(self.sender.clone(), config)?),
        })
    }

    fn remove(&mut self, folders: Vec<PathBuf>) {
        for folder in folders {
            self.watched.remove(&folder);
            if let Some(backend) = &mut self.backend {
                // The watch of a deleted folder is already gone.
                let _ = backend.unwatch(&folder);
            }
        }
    }
}

fn is_gone_or_unreadable(error: &notify::Error) -> bool {
    match &error.kind {
        ErrorKind::Io(cause) => matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied),
        kind => matches!(kind, ErrorKind::PathNotFound),
    }
}
