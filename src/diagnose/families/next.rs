//! Next.js.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "next",
    nature: Nature::OnDemand(Demand::Pages),
    rules: &[
        watcher(Benign, r"^\s*▲ Next\.js \d"),
        rule(Ready, r"^\s*✓ (?<message>Ready in .*)"),
        rule(Benign, r"^\s*(?:○ Compiling|✓ Compiled) /_(?:error|not-found)"),
        rule(Step, r"^\s*○ Compiling"),
        // With a route, it is printed even when compiling that route failed.
        rule(Ready, r"^\s*✓ (?<message>Compiled /.*)"),
        rule(Pass, r"^\s*✓ (?<message>Compiled (?:in|successfully).*)"),
        rule(Heading, r"^\s*⨯ (?<file>\.{1,2}/\S+?)(?::{line}:{column})?$"),
        rule(Lead, r"^\s*⨯ {file} \({line}:{column}\) @"),
        rule(Lead, r"^(?<file>\./\S+?):{line}:{column}$"),
        rule(Fault, r"^Type error: {message}"),
        // An experiment that is switched off, in the banner.
        rule(Benign, r"^\s{2,}⨯ [a-z]\w*$"),
        rule(Thrown, r"^\s*⨯ {message}"),
        rule(At, r",-\[{place}\]"),
    ],
};
