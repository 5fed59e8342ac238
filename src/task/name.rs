//! Task names.

use std::{borrow::Borrow, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::{Error, excerpt};

const MAX_CHARS: usize = 100;

/// 1 to 100 printable characters. Never used as a path or as shell text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name as it appears in a variable: `web:dev` is `WEB_DEV`.
    pub fn as_variable(&self) -> String {
        let upper = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
        self.0.chars().map(upper).collect()
    }

    /// The variable in which other tasks get this one's port.
    pub fn port_variable(&self) -> String {
        format!("TASK_{}_PORT", self.as_variable())
    }

    /// The variable in which its dependants get its URL.
    pub fn url_variable(&self) -> String {
        format!("TASK_{}_URL", self.as_variable())
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let fault = if text.trim().is_empty() {
            "is empty"
        } else if text.chars().nth(MAX_CHARS).is_some() {
            "is too long"
        } else if text.chars().any(char::is_control) {
            "holds a control character"
        } else {
            return Ok(Self(text));
        };
        Err(Error::invalid(format!(
            "the name {:?} {fault}; use 1 to {MAX_CHARS} printable characters, such as \"web\"",
            excerpt(&text, 40)
        )))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.to_owned().try_into()
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
