//! The thread that turns the system's events into callbacks. It is separate from notify's own
//! thread, which is not allowed to add watches.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc::Receiver},
    thread,
};

use notify::{Event, EventKind, event::ModifyKind};

pub type Events = Receiver<notify::Result<Event>>;

/// The state of a watcher. Each method returns the paths that have changed.
pub trait Handler: Send + 'static {
    fn on_event(&mut self, event: &Event) -> Vec<PathBuf>;
    fn on_error(&mut self, error: &notify::Error) -> Vec<PathBuf>;
}

/// Calls `on_change` with `handler` unlocked. The thread ends when `handler` is dropped.
pub fn spawn(
    handler: &Arc<Mutex<impl Handler>>,
    events: Events,
    on_change: impl Fn(&Path) + Send + 'static,
) -> io::Result<()> {
    let handler = Arc::downgrade(handler);
    let run = move || {
        for event in events {
            let Some(handler) = handler.upgrade() else { return };
            let changed = match event {
                Ok(event) if event.kind.is_access() => continue,
                Ok(event) => lock(&handler).on_event(&event),
                Err(error) => lock(&handler).on_error(&error),
            };
            changed.iter().for_each(|path| on_change(path));
        }
    };
    thread::Builder::new().name("watch".to_owned()).spawn(run).map(drop)
}

pub fn lock<T>(handler: &Mutex<T>) -> MutexGuard<'_, T> {
    handler.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether `event` took away what was at its paths, or put something else there.
pub fn is_replacement(event: &Event) -> bool {
    matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)))
}

/// Whether `event` is about a file's times, mode, owner or link count only.
pub fn is_metadata(event: &Event) -> bool {
    matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_)))
}
