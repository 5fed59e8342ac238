//! Signals, known by name since their numbers differ between systems.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, excerpt},
    os::{self, signal_name},
};

/// A Unix signal. Reads `TERM`, `sigterm` or `15`; prints `SIGTERM`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Signal(i32);

impl Signal {
    pub const CONT: Self = Self(os::SIGCONT);
    pub const KILL: Self = Self(os::SIGKILL);
    pub const TERM: Self = Self(os::SIGTERM);

    /// Whether a terminal sends it for a key, and then to a whole process group.
    pub fn is_from_keyboard(self) -> bool {
        [os::SIGINT, os::SIGQUIT].contains(&self.0)
    }

    pub fn from_number(number: i32) -> Option<Self> {
        (1..=64).contains(&number).then_some(Self(number))
    }

    /// A signal that the system reported, and so needs no check.
    pub fn reported(number: i32) -> Self {
        Self(number)
    }

    pub fn number(self) -> i32 {
        self.0
    }
}

impl FromStr for Signal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let upper = text.trim().to_ascii_uppercase();
        let bare = upper.strip_prefix("SIG").unwrap_or(&upper);
        let named = |number: &i32| signal_name(*number).is_some_and(|name| name[3..] == *bare);
        let number = bare.parse().ok().or_else(|| (1..32).find(named));
        number.and_then(Self::from_number).ok_or_else(|| {
            Error::invalid(format!(
                "{:?} is not a signal; use a name such as TERM, INT, HUP, USR1 or KILL",
                excerpt(text, 40)
            ))
        })
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match signal_name(self.0) {
            Some(name) => f.write_str(name),
            None => write!(f, "SIG{}", self.0),
        }
    }
}

impl TryFrom<String> for Signal {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Signal> for String {
    fn from(signal: Signal) -> Self {
        signal.to_string()
    }
}
