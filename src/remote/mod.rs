//! The same operations on other hosts.

/// The second argument of a keeper that attends to a task on another host.
pub const ESCORT_ARGUMENT: &str = "remote";

pub fn escort() -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
