//! Vite, and the tools that are built on it. It says nothing when a module compiles.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "vite",
    kind: ToolKind::OnDemand,
    rules: &[
        watcher(Started, r"(?<message>VITE v\S+ +ready in .*)"),
        watcher(Reload, r"{vite} (?:\(\w+\) )?(?:page reload|hmr update|hmr invalidate) /?(?<file>[^\s,?]+)"),
        watcher(Reload, r"{vite} .*program reload"),
        watcher(Restart, r"{vite} .*changed, restarting server"),
        watcher(Started, r"{vite} (?<message>server restarted)"),
        watcher(RestartFailed, r"{vite} (?<message>server restart failed)"),
        rule(NextLocation, r"^failed to load config from (?<file>.+)"),
        watcher(Heading, r"{vite} .*(?:Internal server|Pre-transform) error: (?<message>Transform failed with \d+ errors?):$"),
        watcher(SourceError, r#"{vite} .*(?:Internal server|Pre-transform) error: (?<message>Failed to resolve import .* from "(?<file>[^"]+)".*)"#),
        watcher(SourceError, r"{vite} .*(?:Internal server|Pre-transform) error: (?<message>.+?)(?: \(x\d+\))?$"),
        watcher(Logged, r"{vite} (?:\(\w+\) )?(?<message>(?:Error when evaluating|http proxy error).*)"),
        rule(BrowserError, r"{vite} \(client\) \[Unhandled (?:error|rejection)\] {message}"),
        rule(Benign, r"{vite} \(client\) \[console\.\w+\]"),
        rule(At, r"^ > (?:\S+ )?{location}$"),
        watcher(Started, r"^ (?<message>astro +v\S+ ready in .*)"),
        watcher(Reload, r"^[\d:]+ \[watch\] /?(?<file>\S+)$"),
        watcher(Restart, r"^[\d:]+ .* updated\. Restarting\.\.\.$"),
        watcher(RestartFailed, r"(?<message>Continuing with previous valid configuration)"),
        rule(Heading, r"^(?:error during build|error when starting dev server):$"),
        rule(SourceError, r"^\s*\[(?:[A-Z_]+_ERROR|UNRESOLVED_\w+|MISSING_EXPORT)\] \S"),
        rule(At, r"╭─\[ ?{location} ?\]"),
        rule(At, r"^At file: /{location}"),
        rule(At, r"^\s*[Ff]ile: {file}(?:\?[^\s:]*)?(?::{line}:{column})?$"),
    ],
};
