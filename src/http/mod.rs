//! A small HTTP client for probes.
