//! The buttons: start, restart, stop, and a line of input.

use std::sync::Arc;

use axum::{Extension, body::Body, extract::State, http::StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::Target;
use crate::{
    api::{Ensure, Input, Operation, Stop},
    error::{Error, Result, excerpt},
    serve::{App, body, listener::Addresses, refusal::Refusal},
    supervisor::{AuditEntry, Caller, Grant, off_thread},
};

#[derive(Deserialize)]
struct ActionRequest {
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    action: Action,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Start,
    Restart,
    Stop,
    Input { input: String },
}

/// Waits for no verdict, which the board will show.
pub async fn act(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
    Extension(addresses): Extension<Addresses>,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let ActionRequest { target, action } = serde_json::from_slice(&body::read(body).await?)
        .map_err(|cause| Error::invalid(excerpt(&cause.to_string(), 300)))?;
    let caller = grant.passive_caller_in(&target.project)?;
    let grant = Grant { project: Some(target.project), ..grant };
    let (name, wait_secs) = (target.name, Some(0.0));
    let actor = Actor { app, grant, addresses, caller };
    match action {
        Action::Start => actor.perform(Ensure { wait_secs, ..Ensure::new(name) }).await,
        Action::Restart => {
            actor.perform(Ensure { wait_secs, force: true, ..Ensure::new(name) }).await
        }
        Action::Stop => actor.perform(Stop { name: Some(name), ..Stop::default() }).await,
        Action::Input { input } => {
            actor.perform(Input { name, input: Some(input), wait_secs, ..Input::default() }).await
        }
    }
}

struct Actor {
    app: Arc<App>,
    /// With the project acted on, for the audit log to name.
    grant: Grant,
    addresses: Addresses,
    caller: Caller,
}

impl Actor {
    async fn perform<O: Operation>(self, request: O) -> Result<StatusCode, Refusal> {
        let Self { app, grant, addresses, caller } = self;
        let entry = AuditEntry { from: addresses.peer, tool: O::TOOL, arguments: &json!(request) };
        app.permit_write(&grant, &entry)?;
        // On its own task, so that a closed tab leaves no start or stop half done.
        let work =
            tokio::spawn(off_thread(
                async move { app.supervisor.perform_for(&caller, request).await },
            ));
        work.await.map_err(|bug| Error::internal(format!("taskward has a bug: {bug}")))??;
        Ok(StatusCode::NO_CONTENT)
    }
}
