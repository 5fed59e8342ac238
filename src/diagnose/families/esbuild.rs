//! esbuild, which prints "build finished" after errors too.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "esbuild",
    nature: Nature::Builder,
    rules: &[
        watcher(Begin, r"^\[watch\] build started"),
        watcher(Done, r"^\[watch\] (?<message>build finished)"),
        rule(Fault, r"^(?:✘|X) \[ERROR\] {message}"),
        rule(Benign, r"^▲ \[WARNING\]"),
        rule(At, r"^    {place}:$"),
        rule(Fault, r"^{place}: ERROR: {message}"),
        rule(Fail, r"^(?:\d+ warnings? and )?{some} errors?$"),
        rule(Skip, r"^\s*(?:Error: )?(?:Transform|Build) failed with \d+ errors?:$"),
    ],
};
