//! Who is admitted, and for how long.
//!
//! A grant is looked up again before each piece of its answer goes out, so a revoked token gets
//! nothing that was produced after the revocation.

use std::{io, io::Write, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    http::{HeaderMap, header},
    middleware::Next,
    response::Response,
};
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::{
    App, MCP_PATH,
    refusal::{CredentialFault, Refusal},
};
use crate::{
    error::{Error, ErrorCode, Result},
    supervisor::{AuditEntry, Grant, Holder, Scope, TOKEN_PREFIX},
};

/// How soon a silent answer is closed after its grant has ended.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);
const TOKEN_ENDED: &str = "the token was revoked or has expired; ask for a new one";

/// On a streamed response: what to send in place of the rest, given why it is cut short.
#[derive(Clone)]
pub struct FinalEvent(pub Arc<dyn Fn(&str) -> Bytes + Send + Sync>);

/// Hands a request on with its [`Grant`], or refuses it.
pub async fn guard(
    State(app): State<Arc<App>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let grant = app.admit(request.headers(), request.uri().path()).await?;
    request.extensions_mut().insert(grant.clone());
    let response = app.while_granted(&grant, next.run(request)).await?;
    let is_whole = response.body().size_hint().exact().is_some();
    Ok(if is_whole { response } else { guard_stream(app, grant, response) })
}

fn guard_stream(app: Arc<App>, grant: Grant, response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let final_event = head.extensions.remove::<FinalEvent>();
    let guarded = stream::unfold(Some((app, grant, body.into_data_stream())), move |open| {
        let final_event = final_event.clone();
        async move {
            let (app, grant, mut chunks) = open?;
            match app.while_granted(&grant, chunks.next()).await {
                Ok(chunk) => Some((chunk?, Some((app, grant, chunks)))),
                Err(refusal) => Some((Ok(final_event?.0(&refusal.error.message)), None)),
            }
        }
    });
    Response::from_parts(head, Body::from_stream(guarded))
}

impl App {
    /// Refuses a write that `grant` does not cover, and records one that it does.
    pub(super) fn permit_write(&self, grant: &Grant, entry: &AuditEntry) -> Result<(), Refusal> {
        if grant.scope != Scope::Write {
            let message =
                format!("this {} needs the write scope, and the token has only read", entry.tool);
            return Err(self.challenge(CredentialFault::Lacks(Scope::Write), message));
        }
        // The body may have taken its time to arrive.
        self.confirm(grant)?;
        Ok(self.audit.record(grant, entry)?)
    }

    pub(super) fn bearer<'a>(&self, headers: &'a HeaderMap) -> Result<&'a str, Refusal> {
        let credential = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
        match credential.and_then(|it| it.split_once(' ')) {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => Ok(secret.trim()),
            _ => Err(self.challenge(
                CredentialFault::Missing,
                "send the header `Authorization: Bearer TOKEN`; `taskward token create` makes one",
            )),
        }
    }

    async fn admit(&self, headers: &HeaderMap, path: &str) -> Result<Grant, Refusal> {
        let secret = self.bearer(headers)?;
        // An issuer's tokens are meant for the MCP endpoint, and open nothing else.
        if let Some(oauth) = &self.oauth
            && path == MCP_PATH
            && !secret.starts_with(TOKEN_PREFIX)
        {
            return oauth.admit(self, secret).await;
        }
        let grant = self.tokens.admit(secret).map_err(log_and_conceal)?;
        grant.ok_or_else(|| {
            self.challenge(
                CredentialFault::Invalid,
                "the token is unknown, revoked or expired; use another",
            )
        })
    }

    /// The outcome of `work`, unless the grant ends first.
    async fn while_granted<T>(
        &self,
        grant: &Grant,
        work: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        let ended = async {
            loop {
                sleep(RECHECK_INTERVAL).await;
                if let Err(refusal) = self.confirm(grant) {
                    break refusal;
                }
            }
        };
        tokio::select! {
            done = work => self.confirm(grant).map(|()| done),
            refusal = ended => Err(refusal),
        }
    }

    /// Refuses a grant that has ended, or that cannot be looked up.
    ///
    /// An issuer's token may expire meanwhile: its client would renew it and repeat the call.
    fn confirm(&self, grant: &Grant) -> Result<(), Refusal> {
        let holds = match (&grant.holder, &self.oauth) {
            (Holder::Token { hash, .. }, _) => self.tokens.holds(hash),
            (Holder::Subject(name), Some(oauth)) => (oauth.subject(self, name))
                .map(|subject| subject.is_some_and(|it| it.project == grant.project)),
            (Holder::Subject(_), None) => Ok(false),
        };
        match holds.map_err(log_and_conceal)? {
            true => Ok(()),
            false => Err(self.challenge(CredentialFault::Invalid, TOKEN_ENDED)),
        }
    }
}

/// A fault of the server's own is for its owner to read, and not for a caller who is unknown.
pub fn log_and_conceal(error: Error) -> Refusal {
    let _ = writeln!(io::stderr(), "taskward: {error}");
    let message = "the server cannot check credentials at present; its standard error says why";
    Error::new(ErrorCode::Unreachable, message).into()
}
