//! The folders that are being watched. Each is watched on its own and not recursively, so that
//! ignored folders cost nothing. When the system's watches fail, all folders are polled instead.
//!
//! On macOS a watch always covers a whole tree, few are allowed, and each new one restarts them all.
//! So there the top of a tree is watched recursively, which makes the folders below it free.

use std::{
    collections::BTreeSet,
    io::ErrorKind::{NotADirectory, NotFound, PermissionDenied},
    path::{Path, PathBuf},
    sync::mpsc::{self, Sender},
    time::Duration,
};

use notify::{
    Config, ErrorKind, Event, EventKindMask, PollWatcher, RecommendedWatcher,
    RecursiveMode::{NonRecursive, Recursive},
    Watcher, WatcherKind,
};
use tokio::sync::watch;

use super::events::{Events, is_replacement};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct Folders {
    /// Made on first use, because a user has few inotify instances and shares them with editors.
    backend: Option<Box<dyn Watcher + Send>>,
    mode: Mode,
    /// The topmost folders are watched recursively, until polling takes over.
    has_recursive_tops: bool,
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
        let (mode, has_recursive_tops) = (Mode::Native, false);
        (Self { backend: None, mode, has_recursive_tops, watched, sender, degraded }, events)
    }

    /// For many folders below a few, each of which is added after its parent.
    pub fn for_trees() -> (Self, Events) {
        let (folders, events) = Self::new();
        let has_recursive_tops = RecommendedWatcher::kind() == WatcherKind::Fsevent;
        (Self { has_recursive_tops, ..folders }, events)
    }

    /// Whether an event at `path` comes only from a recursive watch, as one in an ignored folder.
    pub fn is_unwanted(&self, path: &Path) -> bool {
        self.has_recursive_tops && !path.ancestors().take(2).any(|it| self.contains(it))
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

    /// [`Folders::retain`], among `top` and the folders below it.
    pub fn retain_below(&mut self, top: &Path, keep: impl Fn(&Path) -> bool) {
        let below = self.watched.range(top.to_owned()..).take_while(|it| it.starts_with(top));
        self.remove(below.filter(|folder| !keep(folder)).cloned().collect());
    }

    /// Drops the watches at and below `path` if `event` removed or replaced it. A watch stays with
    /// the old folder, and would miss all that happens in a new one.
    pub fn forget_if_replaced(&mut self, event: &Event, path: &Path) {
        if is_replacement(event) {
            self.retain_below(path, |_| false);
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
        (self.mode, self.has_recursive_tops) = (Mode::Polling, false);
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
        let is_top = self.has_recursive_tops && !folder.ancestors().any(|it| self.contains(it));
        self.backend.insert(backend).watch(folder, if is_top { Recursive } else { NonRecursive })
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
        // A recursive watch has to outlast the folders that it covers.
        for folder in folders.into_iter().rev() {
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

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use notify::RecursiveMode;

    use super::*;

    /// Counts as notify's FSEvents backend does: a folder below a recursive one is no root.
    #[derive(Default)]
    struct CountingWatcher {
        watches: Vec<(PathBuf, RecursiveMode)>,
        most_roots: Arc<Mutex<usize>>,
    }

    impl CountingWatcher {
        fn count_roots(&self) -> notify::Result<()> {
            let is_covered = |path: &Path| {
                let mut above = path.ancestors().skip(1);
                above.any(|it| self.watches.contains(&(it.to_owned(), Recursive)))
            };
            let roots = self.watches.iter().filter(|(path, _)| !is_covered(path)).count();
            let mut most = self.most_roots.lock().unwrap();
            *most = roots.max(*most);
            Ok(())
        }
    }

    impl Watcher for CountingWatcher {
        fn new<F: notify::EventHandler>(_: F, _: Config) -> notify::Result<Self> {
            Ok(Self::default())
        }

        fn watch(&mut self, path: &Path, mode: RecursiveMode) -> notify::Result<()> {
            self.watches.push((path.to_owned(), mode));
            self.count_roots()
        }

        fn unwatch(&mut self, path: &Path) -> notify::Result<()> {
            self.watches.retain(|(watched, _)| watched != path);
            self.count_roots()
        }

        fn kind() -> WatcherKind {
            WatcherKind::Fsevent
        }
    }

    #[test]
    fn a_tree_of_any_size_is_one_root_on_macos() {
        let watcher = CountingWatcher::default();
        let most_roots = watcher.most_roots.clone();
        let backend: Option<Box<dyn Watcher + Send>> = Some(Box::new(watcher));
        let mut folders = Folders { backend, has_recursive_tops: true, ..Folders::new().0 };
        folders.add("/app".as_ref());
        (0..50).for_each(|number| folders.add(format!("/app/{number}").as_ref()));
        assert!(!folders.is_unwanted("/app/7/main.js".as_ref()));
        assert!(folders.is_unwanted("/app/node_modules/.gitignore".as_ref()));
        folders.retain(|_| false);
        assert_eq!(*most_roots.lock().unwrap(), 1);
    }
}
