//! esbuild, which prints "build finished" after errors too.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "esbuild",
    kind: ToolKind::Builder,
    rules: &[
        watcher(Begin, r"^\[watch\] build started"),
        watcher(Done, r"^\[watch\] (?<message>build finished)"),
        rule(SourceError, r"^(?:✘|X) \[ERROR\] {message}"),
        rule(Benign, r"^▲ \[WARNING\]"),
        rule(At, r"^    {location}:$"),
        rule(SourceError, r"^{location}: ERROR: {message}"),
        rule(Fail, r"^(?:\d+ warnings? and )?{some} errors?$"),
        rule(Skip, r"^\s*(?:Error: )?(?:Transform|Build) failed with \d+ errors?:$"),
    ],
};
