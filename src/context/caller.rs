//! Who makes a call.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use tokio::sync::watch;

use super::declarations::Declarations;
use crate::{
    api::{Audience, WakeRoute, relay::SentPolicy},
    store::{Checkout, Position},
    task::Timestamp,
};

/// What a front end knows of who is asking.
#[derive(Clone, Default)]
pub struct Caller {
    pub audience: Audience,
    pub conversation: Option<String>,
    pub tool_use: Option<String>,
    pub wake: WakeRoute,
    /// It only watches. Its reads do not mark an end as seen, or keep a task from going idle. A
    /// live task that it restarts keeps its environment, and still belongs to whoever started it.
    pub is_passive: bool,
    /// Its own project, in place of the supervisor's.
    pub project: Option<PathBuf>,
    /// The only project that it may see.
    pub confined_to: Option<PathBuf>,
    /// Receives a description of what the call is waiting for. Dropping the receiver cancels the
    /// wait.
    pub progress: Option<watch::Sender<String>>,
    pub inbox: Option<Arc<Inbox>>,
    pub remote: Option<Arc<RemoteCaller>>,
}

/// A caller on another machine, and what it has sent with its request.
pub struct RemoteCaller {
    pub policy: SentPolicy,
    /// Sent with requests that write, except by an older version.
    pub checkout: Option<Checkout>,
    /// Used in place of the task file of the call's project.
    pub declarations: Option<Declarations>,
}

/// What one conversation has been told of its project's events.
pub struct Inbox {
    pub since: Timestamp,
    pub tells_of_ends: bool,
    pub tells_of_invalid_file: bool,
    state: Mutex<InboxState>,
}

#[derive(Default)]
pub struct InboxState {
    pub position: Position,
    /// For each task folder, the log and the last run whose end an answer has reported.
    pub reported: HashMap<String, (u32, u32)>,
    /// The fault of the task file that the conversation last heard of.
    pub config_error: Option<String>,
    /// When to look again for keepers that were killed.
    pub next_search: Option<Instant>,
}

impl Inbox {
    pub fn new() -> Self {
        Self {
            since: Timestamp::now(),
            tells_of_ends: true,
            tells_of_invalid_file: true,
            state: Mutex::default(),
        }
    }

    /// For a caller that follows the tasks, and so sees their ends.
    pub fn without_ends() -> Self {
        Self { tells_of_ends: false, ..Self::new() }
    }

    /// For a caller that shows the board, which has the ends and the faults of the task file.
    pub fn beside_board() -> Self {
        Self { tells_of_invalid_file: false, ..Self::without_ends() }
    }

    pub fn state(&self) -> MutexGuard<'_, InboxState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
