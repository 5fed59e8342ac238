//! The issuer's public keys: found through its metadata, and fetched again as it rotates them.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jsonwebtoken::{
    DecodingKey, Header,
    jwk::{Jwk, KeyAlgorithm, PublicKeyUse},
};
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use crate::{
    error::{Error, ErrorCode, Result},
    http::{self, Url},
    supervisor::secure_url,
};

/// Cached keys are fetched again after this long, so a withdrawn key is trusted no longer.
const MAX_AGE: Duration = Duration::from_secs(5 * 60);
/// How long cached keys are trusted while the issuer cannot be reached.
const MAX_AGE_WHILE_UNREACHABLE: Duration = Duration::from_secs(3600);
/// Anyone can name an unknown key, and must not be able to make us flood the issuer.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Keys {
    issuer: String,
    jwks_url: Option<Url>,
    /// The last good set, and when it came.
    known: Mutex<Option<(Instant, Vec<Jwk>)>>,
    /// When the last fetch began, and how it went. Held while fetching.
    attempt: tokio::sync::Mutex<Option<(Instant, Result<()>)>>,
}

impl Keys {
    pub fn new(issuer: &str, jwks_url: Option<&str>) -> Result<Self> {
        Ok(Self {
            issuer: issuer.into(),
            jwks_url: jwks_url.map(secure_url).transpose()?,
            known: Mutex::default(),
            attempt: tokio::sync::Mutex::default(),
        })
    }

    /// The keys that may have signed a token with this header.
    pub async fn matching(&self, header: &Header) -> Result<Vec<DecodingKey>> {
        let keys = self.cached(header, MAX_AGE);
        if !keys.is_empty() {
            return Ok(keys);
        }
        let refreshed = self.refresh().await;
        let keys = self.cached(header, MAX_AGE_WHILE_UNREACHABLE);
        if keys.is_empty() { refreshed.map(|()| keys) } else { Ok(keys) }
    }

    fn cached(&self, header: &Header, max_age: Duration) -> Vec<DecodingKey> {
        let known = self.known();
        let keys = known.iter().filter(|(at, _)| at.elapsed() < max_age).flat_map(|(_, keys)| keys);
        let named = keys.filter(|key| matches_header(key, header));
        let usable = named.filter_map(|key| DecodingKey::from_jwk(key).ok());
        usable.filter(|key| key.family() == header.alg.family()).collect()
    }

    /// The outcome of a fetch that began after this call did. Those who wait together share one.
    async fn refresh(&self) -> Result<()> {
        let asked = Instant::now();
        let mut attempt = self.attempt.lock().await;
        match &*attempt {
            Some((began, outcome)) if *began >= asked => return outcome.clone(),
            Some((began, _)) => sleep_until(*began + MIN_FETCH_INTERVAL).await,
            None => {}
        }
        let began = Instant::now();
        // Noted first, so that the gap holds even if this caller hangs up meanwhile.
        *attempt = Some((began, Err(unusable("the request for them was given up"))));
        let outcome = self.fetch().await.map(|keys| *self.known() = Some((began, keys)));
        attempt.insert((began, outcome)).1.clone()
    }

    async fn fetch(&self) -> Result<Vec<Jwk>> {
        let url = match &self.jwks_url {
            Some(url) => url.clone(),
            None => self.discover().await?,
        };
        let Value::Array(keys) = &document(&url).await?["keys"] else {
            return Err(unusable(format_args!("{url} is not a key set")));
        };
        // One key of an unknown kind must not spoil the rest.
        Ok(keys.iter().filter_map(|key| serde_json::from_value(key.clone()).ok()).collect())
    }

    /// By OpenID Connect Discovery, or else by RFC 8414.
    async fn discover(&self) -> Result<Url> {
        let base = self.issuer.trim_end_matches('/');
        let path_start = base.match_indices('/').nth(2).map_or(base.len(), |(index, _)| index);
        let (origin, path) = base.split_at(path_start);
        let openid = format!("{base}/.well-known/openid-configuration").parse()?;
        let oauth = format!("{origin}/.well-known/oauth-authorization-server{path}").parse()?;
        let metadata = match document(&openid).await {
            Ok(metadata) => metadata,
            Err(error) => document(&oauth).await.map_err(|_| error)?,
        };
        if metadata["issuer"] != self.issuer {
            let (own, ours) = (&metadata["issuer"], &self.issuer);
            return Err(unusable(format_args!("it calls itself {own}, and not {ours:?}")));
        }
        let url = metadata["jwks_uri"].as_str().ok_or_else(|| unusable("it has no jwks_uri"))?;
        secure_url(url).map_err(unusable)
    }

    fn known(&self) -> MutexGuard<'_, Option<(Instant, Vec<Jwk>)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn matches_header(key: &Jwk, header: &Header) -> bool {
    let key = &key.common;
    (header.kid.is_none() || key.key_id == header.kid)
        && key.key_algorithm.is_none_or(|it| it == KeyAlgorithm::from(header.alg))
        && key.public_key_use.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature)
}

async fn document(url: &Url) -> Result<Value> {
    let exchange = async {
        let answer = http::get_verified(url).await.map_err(|failure| failure.to_string())?;
        if answer.status != 200 {
            return Err(format!("the status is {}", answer.status));
        }
        let body = answer.body(MAX_DOCUMENT_BYTES).await;
        serde_json::from_slice(&body).map_err(|_| "the answer is not JSON".into())
    };
    let outcome =
        timeout(FETCH_TIMEOUT, exchange).await.unwrap_or_else(|_| Err("no answer".into()));
    outcome.map_err(|cause| unusable(format_args!("{url}: {cause}")))
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    let message = format!("cannot get the issuer's keys: {cause}; check [oauth] in config.toml");
    Error::new(ErrorCode::Unreachable, message)
}
