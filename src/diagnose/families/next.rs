//! Next.js.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "next",
    kind: ToolKind::OnDemand,
    rules: &[
        watcher(Benign, r"^\s*▲ Next\.js \d"),
        rule(Ready, r"^\s*✓ (?<message>Ready in .*)"),
        rule(Benign, r"^\s*(?:○ Compiling|✓ Compiled) /_(?:error|not-found)"),
        watcher(Reload, r"^\s*Reload env: "),
        watcher(Begin, r"Found a change in \S+ Restarting the server"),
        rule(Step, r"^\s*○ Compiling"),
        // The form that names a route is printed even when compiling that route failed.
        rule(Ready, r"^\s*✓ (?<message>Compiled /.*)"),
        rule(Pass, r"^\s*✓ (?<message>Compiled (?:in|successfully).*)"),
        rule(Heading, r"^\s*⨯ (?<file>\.{1,2}/\S+?)(?::{line}:{column})?$"),
        rule(NextLocation, r"^\s*⨯ {file} \({line}:{column}\) @"),
        rule(NextLocation, r"^(?<file>\./\S+?):{line}:{column}$"),
        rule(SourceError, r"^Type error: {message}"),
        // The banner marks an experiment that is switched off with the same sign as an error.
        rule(Benign, r"^\s{2,}⨯ [a-z]\w*$"),
        rule(RuntimeError, r"^\s*⨯ {message}"),
        rule(At, r",-\[{location}\]"),
    ],
};
