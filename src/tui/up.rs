//! What `up --tui` adds: the tasks that quitting will stop.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc::UnboundedReceiver;

use super::target::Target;
use crate::{
    error::Result,
    supervisor::{Stack, Supervisor},
};

pub struct UpSession {
    pub stack: SharedStack,
    /// What a reload has done, and the like.
    pub notices: UnboundedReceiver<String>,
}

/// What `up` started at first, and what the person has started since.
#[derive(Clone)]
pub struct SharedStack(Arc<Mutex<Stack>>);

impl SharedStack {
    pub fn new(stack: Stack) -> Self {
        Self(Arc::new(Mutex::new(stack)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Stack> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a task of the own project with its dependencies, as further parts of the stack.
    pub(super) async fn start(&self, supervisor: &Supervisor, target: &Target) -> Result<()> {
        let added = supervisor.up(&target.caller(), std::slice::from_ref(&target.name)).await?;
        self.lock().members.extend(added.members);
        added.refusals.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
    }
}
