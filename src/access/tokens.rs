//! The tokens that the user has made: `tokens.toml`, beside the settings, holds their hashes.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::grant::{Grant, Holder, Scope};
use crate::{
    error::{Error, ErrorCode, Result, excerpt},
    store::{Lock, files},
    task::{Span, Timestamp},
};

/// Tells a token of ours from an issuer's, and lets a secret scanner find one.
pub const PREFIX: &str = "tw_";
const LONGEST_NAME: usize = 64;
const MOST_TOKENS: usize = 1000;

pub struct Tokens {
    path: PathBuf,
    /// The file's text when it was last parsed. It is read on every use.
    parsed: Mutex<(String, Arc<File>)>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub scope: Scope,
    pub project: Option<PathBuf>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// Keyed by SHA-256. A secret is 256 random bits, so it needs no salt and no slow hash, and the
/// time that a look-up takes tells nothing about it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct File {
    #[serde(default)]
    tokens: BTreeMap<String, Token>,
    /// The sign-in links that are yet to be used, each with its expiry.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    links: BTreeMap<String, Timestamp>,
}

impl Tokens {
    pub fn beside(settings_file: &Path) -> Self {
        let path = settings_file.with_file_name("tokens.toml");
        Self { path, parsed: Mutex::default() }
    }

    /// Stores the token, and returns its secret.
    pub async fn create(&self, token: Token) -> Result<String> {
        let secret = format!("{PREFIX}{}", random_hex::<32>()?);
        self.change(|file| {
            if file.tokens.values().any(|it| it.name == token.name) {
                return Err(Error::invalid(format!(
                    "there is a token named {} already; revoke it first, or choose another name",
                    token.name
                )));
            }
            if file.tokens.len() >= MOST_TOKENS {
                return Err(Error::limit(format!("there are {MOST_TOKENS} tokens; revoke some")));
            }
            file.tokens.insert(hash(&secret), token);
            Ok(secret)
        })
        .await
    }

    /// Those that have not expired, by name.
    pub fn list(&self) -> Result<Vec<Token>> {
        let file = self.read()?;
        let mut tokens: Vec<_> = file.tokens.values().filter(|it| it.is_valid()).cloned().collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tokens)
    }

    pub async fn revoke(&self, name: &str) -> Result<()> {
        self.change(|file| match file.tokens.extract_if(.., |_, it| it.name == name).count() {
            0 => {
                let name = excerpt(name, LONGEST_NAME);
                let message =
                    format!("there is no token {name:?}; `taskward token list` names them");
                Err(Error::new(ErrorCode::NotFound, message))
            }
            _ => Ok(()),
        })
        .await
    }

    pub fn admit(&self, secret: &str) -> Result<Option<Grant>> {
        let hash = hash(secret);
        let token = self.read()?.tokens.get(&hash).filter(|it| it.is_valid()).cloned();
        Ok(token.map(|Token { name, scope, project, .. }| Grant {
            holder: Holder::Token { name, hash },
            scope,
            project,
        }))
    }

    pub fn holds(&self, hash: &str) -> Result<bool> {
        Ok(self.read()?.tokens.get(hash).is_some_and(Token::is_valid))
    }

    /// Makes the code of a sign-in link.
    pub async fn create_link(&self, life: Span) -> Result<String> {
        let (code, expiry) = (random_hex::<32>()?, Timestamp::now().plus(life.duration()));
        self.change(|file| Ok(file.links.insert(hash(&code), expiry))).await?;
        Ok(code)
    }

    /// Whether `code` was good. It no longer is.
    pub async fn spend_link(&self, code: &str) -> Result<bool> {
        let hash = hash(code);
        // Anyone can ask, so a wrong code must not cost a lock and a write.
        Ok(self.read()?.links.contains_key(&hash)
            && self.change(|file| Ok(file.links.remove(&hash).is_some())).await?)
    }

    fn read(&self) -> Result<Arc<File>> {
        let text = files::read(&self.path)?.unwrap_or_default();
        let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if parsed.0 != text {
            let file = toml::from_str(&text).map_err(|cause| {
                Error::config(format!(
                    "{} is damaged: {}; mend it, or remove it and create the tokens again",
                    self.path.display(),
                    excerpt(cause.message(), 200)
                ))
            })?;
            *parsed = (text, Arc::new(file));
        }
        Ok(parsed.1.clone())
    }

    /// Also forgets whatever has expired.
    async fn change<T>(&self, edit: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
        let _lock = Lock::take(&self.path.with_extension("lock")).await?;
        let mut file = File::clone(&*self.read()?);
        file.tokens.retain(|_, token| token.is_valid());
        file.links.retain(|_, expiry| *expiry > Timestamp::now());
        let outcome = edit(&mut file)?;
        let text = toml::to_string(&file).map_err(|cause| Error::internal(cause.to_string()))?;
        files::write(&self.path, text).map(|()| outcome)
    }
}

impl Token {
    pub fn new(name: String, scope: Scope, life: Option<Span>) -> Result<Self> {
        let fits = |c: char| c.is_alphanumeric() || "-_.@".contains(c);
        if !(1..=LONGEST_NAME).contains(&name.chars().count()) || !name.chars().all(fits) {
            return Err(Error::invalid(format!(
                "{:?} cannot name a token; use 1 to {LONGEST_NAME} letters, digits and - _ . @",
                excerpt(&name, 40)
            )));
        }
        if life.is_some_and(|life| life.duration().is_zero()) {
            return Err(Error::invalid(
                "a token cannot expire at once; leave --expires out for none",
            ));
        }
        let created_at = Timestamp::now();
        let expires_at = life.map(|life| created_at.plus(life.duration()));
        Ok(Self { name, scope, project: None, created_at, expires_at })
    }

    fn is_valid(&self) -> bool {
        self.expires_at.is_none_or(|expiry| expiry > Timestamp::now())
    }
}

pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    let failure = |cause| Error::internal(format!("the system gives no random bytes: {cause}"));
    getrandom::fill(&mut bytes).map(|()| hex(&bytes)).map_err(failure)
}

fn hash(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
