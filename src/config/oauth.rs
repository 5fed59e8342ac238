//! The `[oauth]` table of the user's settings: whose JWTs `serve` admits.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};

use super::{
    document::{Node, Parsed},
    expand_tilde,
    keys::{Keys, Setting},
    values::Text,
};
use crate::{
    error::{Error, Result},
    http::Url,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct OAuth {
    /// The issuer's URL, exactly as its tokens spell it.
    pub issuer: String,
    pub audience: Option<String>,
    pub jwks_url: Option<String>,
    pub subjects: BTreeMap<String, Subject>,
}

/// Someone who is admitted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Subject {
    /// The only project that they may see.
    pub project: Option<PathBuf>,
}

/// Refuses a URL that is neither https nor local, since keys from it could be altered in transit.
pub fn secure_url(text: &str) -> Result<Url> {
    let url: Url = text.parse()?;
    if !url.is_local() && !url.is_https() {
        return Err(Error::invalid(format!("{url} is neither local nor https; use https")));
    }
    Ok(url)
}

impl OAuth {
    #[rustfmt::skip]
    fn keys() -> Keys<Self> {
        Keys::<Self>::new()
            .key("issuer", "The URL of the authorization server.",
                |oauth, SecureUrl(url)| oauth.issuer = url)
            .key("audience", "What a token must be meant for, if not the URL of /mcp.",
                |oauth, Text(audience)| oauth.audience = audience)
            .key("jwks_url", "Where its keys are, if its metadata does not say.",
                |oauth, SecureUrl(url)| oauth.jwks_url = Some(url))
            .key("subjects", "Who is admitted.",
                |oauth, subjects| oauth.subjects = subjects)
    }
}

impl Setting for OAuth {
    fn read(node: Node) -> Parsed<Self> {
        match Self::keys().read(node, Self::default())? {
            oauth if oauth.issuer.is_empty() => {
                Err(node.key_error("oauth has no issuer; give the authorization server's URL"))
            }
            oauth => Ok(oauth),
        }
    }

    fn schema() -> Value {
        Self::keys().schema()
    }
}

impl Subject {
    fn keys() -> Keys<Self> {
        Keys::<Self>::new().key(
            "project",
            "The only project they see.",
            |subject, ProjectPath(path)| {
                subject.project = Some(path);
            },
        )
    }
}

/// A table of subjects, or a list of those that are bound to no project.
impl Setting for BTreeMap<String, Subject> {
    fn read(node: Node) -> Parsed<Self> {
        let unrestricted = |item| Ok((String::read(item)?, Subject::default()));
        let described = |entry: Node| {
            Ok((entry.key.to_owned(), Subject::keys().read(entry, Subject::default())?))
        };
        if node.is_table() {
            node.entries()?.into_iter().map(described).collect()
        } else {
            node.items().map(unrestricted).collect()
        }
    }

    fn schema() -> Value {
        let table = json!({ "type": "object", "additionalProperties": Subject::keys().schema() });
        json!({ "anyOf": [Vec::<String>::schema(), table] })
    }
}

struct SecureUrl(String);

impl Setting for SecureUrl {
    fn read(node: Node) -> Parsed<Self> {
        let text = String::read(node)?;
        node.locate(secure_url(&text)).map(|_| Self(text.trim().into()))
    }

    fn schema() -> Value {
        String::schema()
    }
}

/// A project's folder. An empty value is an error, since ignoring it would open every project.
struct ProjectPath(PathBuf);

impl Setting for ProjectPath {
    fn read(node: Node) -> Parsed<Self> {
        match expand_tilde(String::read(node)?) {
            // A folder that is missing today must not make all of the settings invalid.
            path if path.is_absolute() => Ok(Self(path.canonicalize().unwrap_or(path))),
            _ => Err(node.expected("an absolute path, or one that begins with ~/")),
        }
    }

    fn schema() -> Value {
        String::schema()
    }
}
