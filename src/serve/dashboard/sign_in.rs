//! Signing in by a one-time link, which is exchanged for an ordinary token.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use serde_json::{Value, json};

use crate::{
    error::Result,
    os::LivenessLock,
    serve::{
        App, Scope, Token, Tokens,
        gate::undisclosed,
        grant::{Grant, Holder},
        refusal::{Fault, Refusal},
        tokens::random_hex,
    },
    store::{Store, files},
    supervisor::Supervisor,
    task::Span,
};

const LINK_LIFE: Span = Span::from_secs(5 * 60);
const SESSION_LIFE: Span = Span::from_secs(7 * 24 * 3600);
/// No name that a user can give has a slash.
const SESSION_PREFIX: &str = "dashboard/";

/// The code is in the fragment, which reaches no proxy's log and which no link preview can spend.
pub async fn sign_in_link(supervisor: &Supervisor, url: &str) -> Result<String> {
    Ok(format!("{url}/#code={}", Tokens::of(supervisor).create_link(LINK_LIFE).await?))
}

pub async fn enter(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    if !app.tokens.spend_link(app.bearer(&headers)?).await.map_err(undisclosed)? {
        return Err(app.challenge(Fault::Invalid, "the link was used already, or has expired"));
    }
    let name = format!("{SESSION_PREFIX}{}", random_hex::<4>()?);
    let token = Token { name, ..Token::new("dashboard".into(), Scope::Write, Some(SESSION_LIFE))? };
    Ok(Json(json!({ "token": app.tokens.create(token).await? })))
}

/// A token that was pasted in may have other users, and is only forgotten by the page.
pub async fn leave(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
) -> Result<StatusCode, Refusal> {
    if let Holder::Token { name, .. } = &grant.holder
        && name.starts_with(SESSION_PREFIX)
    {
        app.tokens.revoke(name).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Shows that an address is held by this user's own server, to which a link may safely lead.
pub struct Presence {
    _lock: LivenessLock,
}

impl Presence {
    pub fn record_event(store: &Store, address: SocketAddr, url: &str) -> Option<Self> {
        let (url_file, lock_file) = paths(store, address);
        files::write(&url_file, url).ok()?;
        LivenessLock::take(&lock_file).ok()?.map(|lock| Self { _lock: lock })
    }

    /// The URL of the server that is running at `address`.
    pub fn find(store: &Store, address: SocketAddr) -> Option<String> {
        let (url_file, lock_file) = paths(store, address);
        files::read(&url_file).ok()?.filter(|_| LivenessLock::is_held(&lock_file).unwrap_or(false))
    }
}

fn paths(store: &Store, address: SocketAddr) -> (PathBuf, PathBuf) {
    let id = files::id(&address.port().to_string(), address.to_string().as_bytes());
    let path = store.root().join("servers").join(id);
    (path.with_extension("url"), path.with_extension("lock"))
}
