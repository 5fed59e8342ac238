//! An OAuth resource server: it says which issuer it trusts, and checks that issuer's JWTs.

mod keys;
#[cfg(feature = "tls")]
mod signatures;

use std::sync::Arc;

use axum::{Json, extract::State};
use jsonwebtoken::{AlgorithmFamily, Validation, errors, errors::ErrorKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    App, MCP_PATH,
    auth::log_and_conceal,
    refusal::{CredentialFault, Refusal},
};
use crate::{
    error::{Error, ErrorCode, Result, excerpt},
    supervisor::{Grant, Holder, OAuth, Scope, Subject},
};

/// RFC 9728.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
/// How far the issuer's clock may be from ours, in seconds.
const LEEWAY: u64 = 5;

pub struct Verifier {
    issuer: String,
    resource: String,
    audience: String,
    metadata_url: String,
    keys: keys::Keys,
}

#[derive(Deserialize)]
struct Claims {
    #[serde(default)]
    sub: String,
    #[serde(default)]
    scope: Value,
    /// What some issuers have in place of `scope`.
    #[serde(default)]
    scp: Value,
}

pub async fn metadata(State(app): State<Arc<App>>) -> Result<Json<Value>, Refusal> {
    let absent = || Error::new(ErrorCode::NotFound, "this server has no OAuth issuer; use a token");
    let oauth = app.oauth.as_ref().ok_or_else(absent)?;
    Ok(Json(json!({
        "resource": oauth.resource,
        "resource_name": "taskward",
        "authorization_servers": [oauth.issuer],
        "scopes_supported": Scope::ALL.map(Scope::oauth_name),
        "bearer_methods_supported": ["header"],
    })))
}

impl Verifier {
    /// Asks nothing of the issuer yet, which need not be up before the first token comes.
    pub fn new(OAuth { issuer, audience, jwks_url, .. }: OAuth, site: &str) -> Result<Self> {
        if cfg!(not(feature = "tls")) {
            return Err(Error::config(
                "[oauth] needs a taskward built with the `tls` feature; or remove it and use tokens",
            ));
        }
        #[cfg(feature = "tls")]
        signatures::install();
        let resource = format!("{site}{MCP_PATH}");
        Ok(Self {
            keys: keys::Keys::new(&issuer, jwks_url.as_deref())?,
            audience: audience.unwrap_or_else(|| resource.clone()),
            metadata_url: format!("{site}{METADATA_PATH}{MCP_PATH}"),
            issuer,
            resource,
        })
    }

    pub fn metadata_url(&self) -> &str {
        &self.metadata_url
    }

    pub(super) async fn admit(&self, app: &App, token: &str) -> Result<Grant, Refusal> {
        let claims = self.verify(token).await.map_err(log_and_conceal)?.map_err(|fault| {
            app.challenge(
                CredentialFault::Invalid,
                format!("the token {}", self.describe(fault.kind())),
            )
        })?;
        let Some(subject) = self.subject(app, &claims.sub).map_err(log_and_conceal)? else {
            return Err(Error::not_allowed(format!(
                "the subject {:?} is not admitted; the server's owner can add it to oauth.subjects",
                excerpt(&claims.sub, 100)
            ))
            .into());
        };
        let scope = claims.widest_scope().ok_or_else(|| {
            let message =
                "the token has neither tasks:read nor tasks:write; ask the issuer for one";
            app.challenge(CredentialFault::Lacks(Scope::Read), message)
        })?;
        Ok(Grant { holder: Holder::Subject(claims.sub), scope, project: subject.project })
    }

    /// From the settings as they are now, so that taking a subject off the list holds at once.
    pub(super) fn subject(&self, app: &App, name: &str) -> Result<Option<Subject>> {
        let oauth = app.supervisor.oauth()?.filter(|it| it.issuer == self.issuer);
        Ok(oauth.and_then(|mut it| it.subjects.remove(name)))
    }

    /// The outer error is a failure to get the keys, and the inner one a fault of the token.
    async fn verify(&self, token: &str) -> Result<errors::Result<Claims>> {
        let header = match jsonwebtoken::decode_header(token) {
            // With a shared secret, anyone who can check a token could also forge one.
            Ok(header) if header.alg.family() == AlgorithmFamily::Hmac => {
                return Ok(Err(ErrorKind::InvalidAlgorithm.into()));
            }
            Ok(header) => header,
            Err(fault) => return Ok(Err(fault)),
        };
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.issuer]);
        rules.set_audience(&[&self.audience]);
        rules.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        (rules.leeway, rules.validate_nbf) = (LEEWAY, true);
        let keys = self.keys.matching(&header).await?;
        let mut verdicts = keys.iter().map(|key| jsonwebtoken::decode(token, key, &rules));
        let is_forged = |fault: &errors::Error| *fault.kind() == ErrorKind::InvalidSignature;
        let verdict = verdicts.find(|verdict| !verdict.as_ref().is_err_and(is_forged));
        Ok(verdict.unwrap_or_else(|| Err(ErrorKind::InvalidSignature.into())).map(|it| it.claims))
    }

    fn describe(&self, fault: &ErrorKind) -> String {
        match fault {
            ErrorKind::ExpiredSignature => "has expired; get a new one".into(),
            ErrorKind::ImmatureSignature => "is not valid yet; check the issuer's clock".into(),
            ErrorKind::InvalidIssuer => format!("has another issuer than {}", self.issuer),
            ErrorKind::InvalidAudience => format!("has another audience than {}", self.audience),
            ErrorKind::MissingRequiredClaim(claim) => format!("lacks the claim {claim}"),
            ErrorKind::InvalidSignature => format!("is not signed by a key of {}", self.issuer),
            _ => "is neither one of this server's nor a JWT with a public-key signature".into(),
        }
    }
}

impl Claims {
    fn widest_scope(&self) -> Option<Scope> {
        let lists = [&self.scope, &self.scp].into_iter().flat_map(|claim| match claim {
            Value::Array(items) => items.as_slice(),
            text => std::slice::from_ref(text),
        });
        let names: Vec<_> = lists.filter_map(Value::as_str).flat_map(|it| it.split(' ')).collect();
        Scope::ALL.into_iter().rfind(|scope| names.contains(&scope.oauth_name()))
    }
}
