//! Watches files.
