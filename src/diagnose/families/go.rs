//! The Go compiler, its tests and panics, and air.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "go",
    kind: ToolKind::Builder,
    rules: &[
        rule(SourceError, r"^(?:vet: )?(?<file>\S+\.go):{line}:{column}: {message}"),
        rule(Heading, r"^\s*--- FAIL: (?<title>\S+)"),
        rule(Detail, r"^\s+(?<file>\S+_test\.go):{line}: {message}"),
        rule(RuntimeError, r"^(?:panic|fatal error): \S"),
        rule(RuntimeError, r"http: (?<message>panic serving .*)"),
        rule(Skip, r"^\s+\S*/src/(?:runtime|testing|net/http|reflect|sync|internal)/\S+\.go:\d+"),
        rule(At, r"^\s+(?<file>\S+\.go):{line}(?: \+0x[0-9a-f]+)?$"),
        rule(Ready, r"^ok\s+\S+\s+(?:[\d.]+s|\(cached\))"),
        rule(Summary, r"^(?:FAIL(?:\s+\S+\s+(?:[\d.]+s|\[.*\]))?|exit status \d+)$"),
        rule(Logged, r"^go: .*(?:not found|cannot|no required module|errors? )"),
        watcher(Begin, r"^\[[\d:]+\] building\.\.\.$"),
        watcher(Reload, r"^\[[\d:]+\] running\.\.\.$"),
    ],
};
