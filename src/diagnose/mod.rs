//! Reads a tool's output and says what is broken.
