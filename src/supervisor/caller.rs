//! Who makes a call.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Declarations, Inbox, SentPolicy};
use crate::store::Wake;

/// What a front end knows of who is asking.
#[derive(Clone, Default)]
pub struct Caller {
    pub conversation: Option<String>,
    pub tool_use: Option<String>,
    pub wake: WakeRoute,
    /// Looks on without answering for the work, so that its reads leave an end unobserved.
    pub is_passive: bool,
    /// Its own project, in place of the supervisor's.
    pub project: Option<PathBuf>,
    /// The only project that it may see.
    pub confined_to: Option<PathBuf>,
    /// Takes what a wait is waiting for. Once nobody listens, the wait is given up.
    pub progress: Option<watch::Sender<String>>,
    pub inbox: Option<Arc<Inbox>>,
    pub remote: Option<Arc<RemoteCaller>>,
}

/// A caller on another machine, and what it brings along.
pub struct RemoteCaller {
    pub terms: SentPolicy,
    /// They stand in for the task file of the call's project.
    pub declarations: Option<Declarations>,
}

/// How the caller can learn of a job's end after its turn is over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WakeRoute {
    #[default]
    None,
    /// `task_wait` answers with an MCP task.
    McpTask,
    Keeper(Wake),
    /// The caller is a shell, which can simply wait.
    Shell,
}
