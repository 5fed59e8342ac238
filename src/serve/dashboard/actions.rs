//! The buttons: start, restart, stop, check, and a line of input.

use std::sync::Arc;

use axum::{Extension, Json, body::Body, extract::State};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Target, read_json};
use crate::{
    api::{Check, Checked, Ensure, Input, Operation, Stop},
    error::{Error, Result},
    serve::{App, listener::Addresses, refusal::Refusal},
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
    Check,
    Input { input: String },
}

/// Gives the answer of the operation. A start waits for no verdict, which the board will show.
pub async fn act(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
    Extension(addresses): Extension<Addresses>,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let ActionRequest { target, action } = read_json(body).await?;
    let caller = grant.passive_caller_in(&target.project)?;
    let grant = Grant { project: Some(target.project), ..grant };
    let (name, wait_secs) = (target.name, Some(0.0));
    let actor = Actor { app, grant, addresses, caller };
    Ok(Json(match action {
        Action::Start | Action::Restart => {
            let force = matches!(action, Action::Restart);
            let ensure = Ensure { wait_secs, force, ..Ensure::new(name) };
            let ensured = actor.perform(ensure).await?;
            json!({ "hint": ensured.hint_for_view(), "task": ensured.task })
        }
        Action::Stop => json!(actor.perform(Stop::new(name)).await?),
        Action::Check => {
            let checked = actor.perform(Check { screenshot: true, ..Check::new(name) }).await?;
            json!(with_inline_screenshot(checked).await)
        }
        Action::Input { input } => {
            json!(actor.perform(Input { wait_secs, ..Input::new(name, input) }).await?)
        }
    }))
}

/// An `img` cannot send the page's token, so it gets the picture itself in place of its path.
async fn with_inline_screenshot(mut checked: Checked) -> Checked {
    if let Some(path) = checked.screenshot.take()
        && let Ok(png) = tokio::fs::read(&path).await
    {
        checked.screenshot = Some(format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png)));
        let _ = tokio::fs::remove_file(path).await;
    }
    checked
}

struct Actor {
    app: Arc<App>,
    /// With the project acted on, for the audit log to name.
    grant: Grant,
    addresses: Addresses,
    caller: Caller,
}

impl Actor {
    async fn perform<O: Operation>(self, request: O) -> Result<O::Answer, Refusal> {
        let Self { app, grant, addresses, caller } = self;
        let entry = AuditEntry { from: addresses.peer, tool: O::TOOL, arguments: &json!(request) };
        app.permit_write(&grant, &entry)?;
        // On its own task, so that a closed tab leaves no start or stop half done.
        let work =
            tokio::spawn(off_thread(
                async move { app.supervisor.perform_for(&caller, request).await },
            ));
        Ok(work.await.map_err(|bug| Error::internal(format!("taskward has a bug: {bug}")))??)
    }
}
