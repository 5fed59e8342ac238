//! ESLint, Stylelint, Prettier, svelte-check, mypy, Pyright and Ruff.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "linters",
    kind: ToolKind::Checker,
    rules: &[
        rule(NextLocation, r"^(?<file>(?:/|\w+/)\S+\.(?:[cm]?[jt]sx?|vue|svelte|s?css))$"),
        rule(SourceError, r"^\s+{line}:{column} +(?:error|✖) +{message}"),
        rule(Benign, r"^\s+\d+:\d+ +(?:warning|⚠) "),
        rule(Pass, r"^(?:✖|⚠) (?<message>\d+ problems? \(0 errors.*)"),
        rule(Fail, r"^✖ \d+ problems? \("),
        rule(SourceError, r"^\s*(?<file>\S+\.pyi?):{line}(?::{column})?(?::| -) error: {message}"),
        rule(SourceError, r"^(?<file>\S+\.pyi?):{line}:{column}: (?<message>(?:[A-Z]+\d+|SyntaxError:|invalid-syntax:) .*)"),
        rule(SourceError, r"^(?:[A-Z]{1,4}\d{3,4} \[\*\]|[EFW]\d{3}|invalid-syntax:) \S"),
        rule(NextLocation, r"^(?<file>\S+\.svelte):{line}:{column}$"),
        rule(Pass, r"svelte-check found 0 errors"),
        rule(Fail, r"svelte-check found {some} error"),
        rule(SourceError, r"^\[error\] {file}: (?<message>.*) \({line}:{column}\)$"),
        rule(Pass, r"^(?:Success: no issues found|All checks passed!|All matched files use Prettier)"),
        rule(Fail, r"^Found {some} errors? in \d+ files? \("),
    ],
};
