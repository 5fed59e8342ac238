//! MCP over HTTP, and the dashboard.
