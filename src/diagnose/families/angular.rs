//! Angular's dev server. Its errors are in esbuild's form, and it serves the last good build.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "angular",
    kind: ToolKind::Builder,
    rules: &[
        watcher(Begin, r"^{icon}Changes detected\. Rebuilding"),
        rule(Pass, r"^(?<message>Application bundle generation complete)"),
        rule(Fail, r"^(?<message>Application bundle generation failed)"),
        watcher(Benign, r"^Watch mode enabled"),
    ],
};
