//! The same operations on other hosts.
