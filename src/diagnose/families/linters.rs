//! ESLint, Stylelint, Prettier, svelte-check, mypy, Pyright and Ruff.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "linters",
    nature: Nature::Checker,
    rules: &[
        rule(Lead, r"^(?<file>(?:/|\w+/)\S+\.(?:[cm]?[jt]sx?|vue|svelte|s?css))$"),
        rule(Fault, r"^\s+{line}:{column} +(?:error|✖) +{message}"),
        rule(Benign, r"^\s+\d+:\d+ +(?:warning|⚠) "),
        rule(Pass, r"^(?:✖|⚠) (?<message>\d+ problems? \(0 errors.*)"),
        rule(Fail, r"^✖ \d+ problems? \("),
        rule(Fault, r"^\s*(?<file>\S+\.pyi?):{line}(?::{column})?(?::| -) error: {message}"),
        rule(Fault, r"^(?<file>\S+\.pyi?):{line}:{column}: (?<message>(?:[A-Z]+\d+|SyntaxError:|invalid-syntax:) .*)"),
        rule(Fault, r"^(?:[A-Z]{1,4}\d{3,4} \[\*\]|[EFW]\d{3}|invalid-syntax:) \S"),
        rule(Lead, r"^(?<file>\S+\.svelte):{line}:{column}$"),
        rule(Pass, r"svelte-check found 0 errors"),
        rule(Fail, r"svelte-check found {some} error"),
        rule(Fault, r"^\[error\] {file}: (?<message>.*) \({line}:{column}\)$"),
        rule(Pass, r"^(?:Success: no issues found|All checks passed!|All matched files use Prettier)"),
        rule(Fail, r"^Found {some} errors? in \d+ files? \("),
    ],
};
