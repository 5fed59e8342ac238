//! The MCP tasks extension, for a wait that is to wake its agent.
//!
//! A task's id is a supervisor's ticket, so the state folder backs it and any later server can
//! answer for it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;
use rmcp::{
    ErrorData,
    model::{CreateTaskResult, DetailedTask, Task, TaskPayload, TaskStatus},
};
use serde_json::Value;

use super::Handler;
use crate::{
    api::{Answer, Until, Wait},
    error::Result,
    supervisor::Caller,
    task::Timestamp,
};

const POLL_INTERVAL_MS: u64 = 1000;
/// Claude Code refuses a longer id, so this server never gives one out.
const MAX_ID_BYTES: usize = 128;
const MAX_CANCELLED: usize = 1000;

/// The ids of the waits that this server's client has cancelled last.
#[derive(Clone, Default)]
pub struct Cancelled(Arc<Mutex<IndexSet<String>>>);

impl Cancelled {
    fn add(&self, id: String) {
        let mut ids = self.ids();
        ids.insert(id);
        if ids.len() > MAX_CANCELLED {
            ids.shift_remove_index(0);
        }
    }

    fn ids(&self) -> MutexGuard<'_, IndexSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Handler {
    /// Turns a wait into an MCP task, if it is for the exit of a live task and has no `wait_secs`.
    /// `None` for any other call, or on an error: it is then performed as an ordinary tool call.
    pub(super) async fn wait_as_task(
        &self,
        wait: &Wait,
        caller: &Caller,
    ) -> Option<CreateTaskResult> {
        if wait.until() != Until::Exit || wait.wait_secs.is_some() {
            return None;
        }
        let ticket = self.supervisor.ticket(caller, wait).await.ok()??;
        // The time tells this wait from an earlier, cancelled one for the same run.
        let now = Timestamp::now();
        let task = describe(format!("{ticket}@{}", now.millis()), now, now);
        Some(CreateTaskResult::new(
            task.with_status_message(format!("waiting for {} to end", wait.name)),
        ))
    }

    pub(super) async fn poll_task(
        &self,
        id: &str,
        caller: &Caller,
    ) -> Result<DetailedTask, ErrorData> {
        let (ticket, created) = split(id)?;
        if self.cancelled.ids().contains(id) {
            return Ok(DetailedTask::new(
                describe(id.into(), created, Timestamp::now()),
                TaskPayload::Cancelled,
            ));
        }
        let Some(waited) = self.supervisor.redeem(caller, ticket).await.map_err(refusal)? else {
            return Ok(DetailedTask::new(
                describe(id.into(), created, created),
                TaskPayload::Working,
            ));
        };
        let result = serde_json::to_value(self.result(caller, Ok(Answer::Wait(waited))));
        let Ok(Value::Object(result)) = result else {
            return Err(ErrorData::internal_error("the result is not a JSON object", None));
        };
        Ok(DetailedTask::new(
            describe(id.into(), created, Timestamp::now()),
            TaskPayload::Completed { result },
        ))
    }

    pub(super) async fn cancel_wait(&self, id: String, caller: &Caller) -> Result<(), ErrorData> {
        let passive_caller = Caller { is_passive: true, inbox: None, ..caller.clone() };
        if self.supervisor.redeem(&passive_caller, split(&id)?.0).await.map_err(refusal)?.is_none()
        {
            self.cancelled.add(id);
        }
        Ok(())
    }
}

fn describe(id: String, created: Timestamp, updated: Timestamp) -> Task {
    Task::new(id, TaskStatus::Working, created, updated).with_poll_interval_ms(POLL_INTERVAL_MS)
}

fn split(id: &str) -> Result<(&str, Timestamp), ErrorData> {
    let parts = id
        .rsplit_once('@')
        .filter(|_| id.len() <= MAX_ID_BYTES)
        .and_then(|(ticket, millis)| Some((ticket, millis.parse().ok()?)));
    let (ticket, millis) = parts.ok_or_else(|| {
        ErrorData::invalid_params("that is not the id of a task of this server", None)
    })?;
    Ok((ticket, Timestamp::from_millis(millis)))
}

fn refusal(error: crate::error::Error) -> ErrorData {
    ErrorData::invalid_params(error.message, None)
}
