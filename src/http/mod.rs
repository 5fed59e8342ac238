//! The HTTP client of the probes: one GET on one connection, with no pool and no proxy.

mod client;
mod connect;
mod failure;
#[cfg(test)]
mod tests;
#[cfg(feature = "tls")]
mod tls;
mod url;
mod write_first;

pub use client::{Response, get, get_on, get_verified};
pub use connect::{connect, connect_to};
pub use failure::Failure;
pub use url::Url;
