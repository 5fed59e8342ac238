//! Telling callers what has happened that they did not ask about, each thing once.
//!
//! Both ways read the project's journal: `inbox` for the notices in a tool's result, and
//! `conversation` for a client's hooks.

mod conversation;
mod inbox;

pub use conversation::{Conversation, EndNotice};
pub use inbox::collect;
