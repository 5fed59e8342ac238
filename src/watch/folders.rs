//! The set of folders being watched, each on its own and not recursively, so that nothing is
//! registered that nobody asked for. Falls back to polling when the system refuses.

use std::{
    collections::BTreeSet,
    io::ErrorKind::{NotADirectory, NotFound, PermissionDenied},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, PollWatcher, RecommendedWatcher,
    RecursiveMode::NonRecursive, Watcher, event::ModifyKind,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub type Events = Receiver<notify::Result<Event>>;

pub struct Folders {
    /// Made on first use: a user has few inotify instances, and shares them with editors.
    backend: Option<Box<dyn Watcher + Send>>,
    watched: BTreeSet<PathBuf>,
    sender: Sender<notify::Result<Event>>,
    degraded: Option<String>,
}

impl Folders {
    pub fn new() -> (Self, Events) {
        let (sender, events) = mpsc::channel();
        (Self { backend: None, watched: BTreeSet::new(), sender, degraded: None }, events)
    }

    pub fn contains(&self, folder: &Path) -> bool {
        self.watched.contains(folder)
    }

    pub fn degraded(&self) -> Option<String> {
        self.degraded.clone()
    }

    /// Watches `folder`, unless it is gone or unreadable.
    pub fn add(&mut self, folder: &Path) {
        if self.contains(folder) {
            return;
        }
        match self.register(folder) {
            Err(error) if is_about_the_folder(&error) => {}
            Err(error) if self.degraded.is_none() => {
                self.fall_back(&error);
                self.add(folder);
            }
            Err(_) => {}
            Ok(()) => drop(self.watched.insert(folder.to_owned())),
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Path) -> bool) {
        let unwanted = self.watched.iter().filter(|folder| !keep(folder)).cloned().collect();
        self.remove(unwanted);
    }

    /// Drops the watches at and below `path` if `event` removed or replaced it: a watch follows
    /// the folder that was there, and would miss all that happens in a new one.
    pub fn forget_if_replaced(&mut self, event: &Event, path: &Path) {
        if replaces(event) {
            self.remove(at_or_below(&self.watched, path));
        }
    }

    /// Watches every folder by polling from now on.
    pub fn fall_back(&mut self, cause: &notify::Error) {
        let cause = match &cause.kind {
            ErrorKind::Io(cause) => cause.to_string(),
            _ => notify::Error::new(ErrorKind::MaxFilesWatch).to_string(),
        };
        self.degraded = Some(format!(
            "files are polled every {} ms because the system refused to watch them ({}); on Linux, \
             raise fs.inotify.max_user_instances and fs.inotify.max_user_watches with sysctl",
            POLL_INTERVAL.as_millis(),
            cause.trim_end_matches('.')
        ));
        // The old watches stay until the new ones stand, so that no change falls in between.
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
        Ok(match self.degraded {
            None => Box::new(RecommendedWatcher::new(self.sender.clone(), config)?),
            Some(_) => Box::new(PollWatcher::new(self.sender.clone(), config)?),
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

/// Whether `event` took away what was at its paths, or put something else there.
pub fn replaces(event: &Event) -> bool {
    matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)))
}

pub fn at_or_below(paths: &BTreeSet<PathBuf>, top: &Path) -> Vec<PathBuf> {
    paths.range(top.to_owned()..).take_while(|path| path.starts_with(top)).cloned().collect()
}

fn is_about_the_folder(error: &notify::Error) -> bool {
    match &error.kind {
        ErrorKind::Io(cause) => matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied),
        kind => matches!(kind, ErrorKind::PathNotFound),
    }
}

/// Starts the thread that turns events into callbacks; notify's own thread cannot add watches.
/// `react` names what changed, and `on_change` hears of it with `state` unlocked.
/// The thread ends when `state` is dropped.
pub fn dispatch<S: Send + 'static>(
    state: &Arc<Mutex<S>>,
    events: Events,
    react: fn(&mut S, &Event) -> Vec<PathBuf>,
    on_change: impl Fn(&Path) + Send + 'static,
) -> std::io::Result<()> {
    let state = Arc::downgrade(state);
    let run = move || {
        for event in events.into_iter().flatten().filter(|event| !event.kind.is_access()) {
            let Some(changed) = state.upgrade().map(|state| react(&mut lock(&state), &event))
            else {
                return;
            };
            changed.iter().for_each(|path| on_change(path));
        }
    };
    thread::Builder::new().name("watch".to_owned()).spawn(run).map(drop)
}

pub fn lock<S>(state: &Mutex<S>) -> MutexGuard<'_, S> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
