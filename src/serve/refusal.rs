//! A refused request: an HTTP status around the error that every front end gives.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::App;
use crate::{
    error::{Error, ErrorCode},
    supervisor::Scope,
};

#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    pub error: Error,
    challenge: Option<String>,
}

/// What is wrong with a credential, in the terms of RFC 6750.
#[derive(Debug, Clone, Copy)]
pub enum CredentialFault {
    Missing,
    Invalid,
    Lacks(Scope),
}

impl Refusal {
    pub fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error, challenge: None }
    }
}

impl App {
    /// A refusal that tells a client how to get a credential that will do.
    pub(super) fn challenge(&self, fault: CredentialFault, message: impl Into<String>) -> Refusal {
        let both = || Scope::ALL.map(Scope::oauth_name).join(" ");
        let (status, code, scope) = match fault {
            CredentialFault::Missing => (StatusCode::UNAUTHORIZED, None, both()),
            CredentialFault::Invalid => (StatusCode::UNAUTHORIZED, Some("invalid_token"), both()),
            CredentialFault::Lacks(scope) => {
                (StatusCode::FORBIDDEN, Some("insufficient_scope"), scope.oauth_name().into())
            }
        };
        let metadata = self.oauth.as_ref().map(|oauth| oauth.metadata_url());
        let mut challenge = String::from(r#"Bearer realm="taskward""#);
        for (name, value) in
            [("error", code), ("scope", Some(&scope)), ("resource_metadata", metadata)]
        {
            challenge.extend(value.map(|value| format!(r#", {name}="{value}""#)));
        }
        Refusal { status, error: Error::not_allowed(message), challenge: Some(challenge) }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.code {
            ErrorCode::InvalidArgument | ErrorCode::Ambiguous => StatusCode::BAD_REQUEST,
            ErrorCode::NotFound => StatusCode::NOT_FOUND,
            ErrorCode::NotAllowed => StatusCode::FORBIDDEN,
            ErrorCode::Unreachable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorCode::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = self.challenge.map(|text| [(header::WWW_AUTHENTICATE, text)]);
        (self.status, challenge, Json(json!({ "error": self.error }))).into_response()
    }
}

pub async fn no_such_path() -> Refusal {
    let message = "there is nothing at this path; MCP is at /mcp, and the dashboard at /";
    Error::new(ErrorCode::NotFound, message).into()
}
