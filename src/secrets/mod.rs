//! The secrets in a task's environment, and their replacement in what the task says.
//!
//! `variables` decides what is a secret, `search` finds them, and a `Masker` follows a stream.

mod masker;
mod search;
#[cfg(test)]
mod tests;
mod variables;

use std::{cmp::Reverse, fmt};

use serde::{Deserialize, Serialize};

pub use self::masker::Masker;
use self::search::Filter;

/// A shorter value, such as `postgres`, is an ordinary word more often than a secret.
const SHORTEST_SECRET: usize = 12;
/// A beginning of a secret that is shorter than this tells nothing, and is most often chance.
const TELLING_BYTES: usize = 4;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    /// The variable that holds it.
    name: String,
    value: String,
}

/// Shows no value, so that none can reach a message by accident.
impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.name)
    }
}

/// A set of secrets that is ready to be searched for.
pub struct Secrets {
    /// Longest first, so that a secret wins over one that it contains.
    all: Vec<Secret>,
    filter: Filter,
}

impl Secrets {
    /// Of several variables with one value, the first gives the name.
    pub fn new(mut all: Vec<Secret>) -> Self {
        all.retain(|it| it.value.len() >= SHORTEST_SECRET);
        all.sort_by(|a, b| {
            (Reverse(a.value.len()), &a.value).cmp(&(Reverse(b.value.len()), &b.value))
        });
        all.dedup_by(|a, b| a.value == b.value);
        Self { filter: Filter::new(&all), all }
    }

    pub fn all(&self) -> &[Secret] {
        &self.all
    }

    /// Masks a whole message. One that was shortened with `…` may have been cut inside a secret.
    pub fn mask(&self, message: &mut String) {
        let mut masked = String::new();
        let mut rest = &message[..];
        while let Some((start, secret)) = self.find(rest.as_bytes(), 0) {
            masked += &format!("{}[{}]", &rest[..start], secret.name);
            rest = &rest[start + secret.value.len()..];
        }
        masked += rest;
        let mask_cut = |part: &str| {
            let cut = part.strip_suffix('…').and_then(|text| {
                let (start, secret) = self.find_unfinished(text.as_bytes(), 0)?;
                (text.len() - start >= TELLING_BYTES).then_some((&text[..start], secret))
            });
            cut.map_or_else(|| part.to_owned(), |(text, it)| format!("{text}[{}]…", it.name))
        };
        *message = masked.split_inclusive('…').map(mask_cut).collect();
    }
}
