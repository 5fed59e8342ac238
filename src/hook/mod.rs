//! What an agent is told through its client's hooks.
