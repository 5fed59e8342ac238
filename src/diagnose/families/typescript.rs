//! The TypeScript compiler, plain and pretty.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "typescript",
    kind: ToolKind::Checker,
    rules: &[
        watcher(Begin, r"(?:Starting compilation in watch mode|File change detected\. Starting incremental compilation)"),
        watcher(Pass, r"(?<message>Found 0 errors)\. Watching"),
        watcher(Fail, r"(?<message>Found {some} errors?)\. Watching"),
        rule(Fail, r"^Found {some} errors?(?:\.$| in (?:the same file|\d+ files\.$|\S+:\d+$))"),
        rule(SourceError, r"^(?<file>\S.*?)\({line},{column}\): error {message}"),
        rule(SourceError, r"^(?<file>\S.*?):{line}:{column} - error {message}"),
        rule(SourceError, r"^error (?<message>TS\d+: .*)"),
    ],
};
