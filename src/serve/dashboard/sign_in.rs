//! Signing in by a one-time link, which is exchanged for an ordinary token.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use crate::{
    error::Result,
    serve::{
        App,
        auth::log_and_conceal,
        refusal::{CredentialFault, Refusal},
    },
    supervisor::{Grant, Holder, Scope, Supervisor, Token, random_hex},
    task::Span,
};

const LINK_LIFETIME: Span = Span::from_secs(5 * 60);
const SESSION_LIFETIME: Span = Span::from_secs(7 * 24 * 3600);
/// No name that a user can give has a slash.
const SESSION_PREFIX: &str = "dashboard/";

/// The code is in the fragment, which reaches no proxy's log and which no link preview can spend.
pub async fn sign_in_link(supervisor: &Supervisor, url: &str) -> Result<String> {
    Ok(format!("{url}/#code={}", supervisor.tokens().create_link(LINK_LIFETIME).await?))
}

/// The `file:` URL of a private page that leads on to `link`. A browser is given this, since other
/// users can read its command line.
pub fn sign_in_page(supervisor: &Supervisor, link: &str) -> Result<String> {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let link = link.replace('&', "&amp;").replace('"', "&quot;");
    let html = format!(
        "<!doctype html>\n<meta charset=\"utf-8\">\n<title>taskward</title>\n\
         <meta http-equiv=\"refresh\" content=\"0; url={link}\">\n\
         <a href=\"{link}\">Open the dashboard</a>\n"
    );
    let path = supervisor.presence().store_page(&html, LINK_LIFETIME.duration())?;
    Ok(format!("file://{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED)))
}

pub async fn sign_in(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    if !app.tokens.spend_link(app.bearer(&headers)?).await.map_err(log_and_conceal)? {
        return Err(
            app.challenge(CredentialFault::Invalid, "the link was used already, or has expired")
        );
    }
    let name = format!("{SESSION_PREFIX}{}", random_hex::<4>()?);
    let token =
        Token { name, ..Token::new("dashboard".into(), Scope::Write, Some(SESSION_LIFETIME))? };
    Ok(Json(json!({ "token": app.tokens.create(token).await? })))
}

/// A token that was pasted in may have other users, and is only forgotten by the page.
pub async fn sign_out(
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
