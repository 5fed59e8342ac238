//! What the HTTP server stores: who is admitted, what they did, and which servers are running.

mod audit;
mod grant;
mod presence;
mod tokens;

pub use audit::{Audit, AuditEntry};
pub use grant::{Grant, Holder, Scope};
pub use presence::Presence;
pub use tokens::{PREFIX as TOKEN_PREFIX, Token, Tokens, random_hex};
