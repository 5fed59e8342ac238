//! webpack, Rspack, Rollup and the tools that wrap them.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "webpack",
    kind: ToolKind::Builder,
    rules: &[
        rule(Pass, r"(?<message>(?:webpack|Rspack)(?: \S+)? compiled (?:successfully|with \d+ warnings?))"),
        rule(Fail, r"(?:webpack|Rspack)(?: \S+)? compiled with {some} errors?"),
        watcher(Benign, r"\[webpack-dev-server\] (?:Project is running|Loopback|On Your Network|Content not)"),
        rule(Heading, r"^ERROR(?:\[\w+\])? in {file}(?:[ :]{line}:{column}\S*|\(\d+,\d+\))?(?: \(.*\))?$"),
        rule(Heading, r"^ERROR(?:\[\w+\])? in \S+$"),
        rule(Benign, r"^WARNING in "),
        rule(Skip, r"^Module (?:build failed|Error) \(from "),
        rule(At, r"^\[tsl\] ERROR in {file}\({line},{column}\)"),
        rule(Detail, r"^(?<message>Module parse failed: .*) \({line}:{column}\)$"),
        rule(SourceError, r"^Module not found: "),
        rule(Summary, r"^Failed to compile\.?$"),
        rule(Begin, r"^bundles \S.* → "),
        rule(Pass, r"^created \S.* in [\d.]+m?s$"),
        rule(SourceError, r"^\[!\] .*Error: {file} \({line}:{column}\): {message}"),
        rule(Skip, r"^\s+\[cause\] RollupError"),
        rule(SourceError, r"^\[!\] {message}"),
        rule(At, r"^{file} \({line}:{column}\)"),
    ],
};
