//! MCP over Streamable HTTP.
//!
//! There are no sessions, for clients that `initialize` either: nothing can pile up, be taken over
//! by another token, or be lost when the server restarts.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{
    Extension, Json,
    body::Body,
    extract::{Request, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use rmcp::{
    model::ErrorCode,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde_json::{Value, json};

use super::{App, auth::FinalEvent, body, listener::Addresses, refusal::Refusal};
use crate::{
    error::Result,
    mcp::{self, Handler},
    supervisor::{AuditEntry, Grant},
};

const MAX_CLIENTS: usize = 2000;

/// A handler for each grant, so that a notice is said once to a token, on whichever connection.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<Grant, Handler>>);

pub async fn answer(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
    Extension(addresses): Extension<Addresses>,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    if head.method != Method::POST {
        return Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response());
    }
    let message = match serde_json::from_slice(&body::read(body).await?) {
        Ok(message @ Value::Object(_)) => message,
        Ok(_) => return Ok(malformed(ErrorCode::INVALID_REQUEST, "send one JSON-RPC message")),
        Err(cause) => return Ok(malformed(ErrorCode::PARSE_ERROR, &format!("not JSON: {cause}"))),
    };
    if let Some((tool, arguments)) = mcp::writing_tool_call(&message) {
        app.permit_write(&grant, &AuditEntry { from: addresses.peer, tool, arguments })?;
    }
    // rmcp gets the message as it was judged, and not bytes that it might read another way.
    let request = Request::from_parts(head, Body::from(message.to_string()));
    let mut response = service(app.handler_for(&grant)).handle(request).await.map(Body::new);
    let id = message["id"].clone();
    let cut_short = move |why: &str| {
        format!("data: {}\n\n", failure(&id, ErrorCode::INVALID_REQUEST, why)).into()
    };
    response.extensions_mut().insert(FinalEvent(Arc::new(cut_short)));
    Ok(response)
}

impl App {
    fn handler_for(&self, grant: &Grant) -> Handler {
        let mut clients = self.clients.0.lock().unwrap_or_else(PoisonError::into_inner);
        if clients.len() > MAX_CLIENTS {
            clients.clear();
        }
        let fresh = || Handler::sharing_thread(self.supervisor.clone(), grant.caller());
        clients.entry(grant.clone()).or_insert_with(fresh).clone()
    }
}

fn service(handler: Handler) -> StreamableHttpService<Handler, NeverSessionManager> {
    // Host, Origin and size have all been checked by now.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_legacy_session_mode(false);
    StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config)
}

fn malformed(code: ErrorCode, message: &str) -> Response {
    (StatusCode::BAD_REQUEST, Json(failure(&Value::Null, code, message))).into_response()
}

fn failure(id: &Value, code: ErrorCode, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}
