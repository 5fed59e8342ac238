//! Every project and task that a grant may see, pushed whenever it changes.

use std::sync::Arc;

use axum::{Extension, extract::State, response::Response};
use futures_util::stream;
use serde_json::{Value, json};

use super::push;
use crate::{
    api::Board,
    error::Result,
    serve::{App, refusal::Refusal},
    supervisor::{BoardChanges, Grant, Projects, Scope, off_thread},
    task::Timestamp,
};

pub async fn watch(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
) -> Result<Response, Refusal> {
    let changes: BoardChanges = app.supervisor.watch_board(&grant.passive_caller(), Projects::All)?;
    Ok(push(stream::unfold(changes, move |mut changes| {
        let (app, grant) = (app.clone(), grant.clone());
        off_thread(async move { Some((message(&app, &grant, changes.next().await), changes)) })
    })))
}

fn message(app: &App, grant: &Grant, board: Result<Board>) -> Value {
    let Board { projects, hint } = match board {
        Ok(board) => board,
        Err(error) => return json!({ "error": error }),
    };
    let read_only = match grant.scope {
        Scope::Read => Some("this token has only the read scope".into()),
        Scope::Write => {
            app.supervisor.permit_writing(&grant.passive_caller()).err().map(|it| it.message)
        }
    };
    json!({
        "now": Timestamp::now().millis(),
        "holder": grant.holder.to_string(),
        "read_only": read_only,
        "home": std::env::home_dir().filter(|home| home.to_str().is_some()),
        "hint": hint,
        "projects": projects,
    })
}
