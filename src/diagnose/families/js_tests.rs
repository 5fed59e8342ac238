//! Vitest, Jest, Mocha, Playwright and Node's own test runner.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "js_tests",
    kind: ToolKind::Checker,
    rules: &[
        watcher(Begin, r"^\s*(?:DEV +v\d|RERUN )"),
        rule(Begin, r"^\s*RUN +v\d"),
        rule(Heading, r"^ FAIL  {file} \[ .* \]$"),
        rule(Heading, r"^ FAIL  (?:\S+ +)?{file} > {title}$"),
        rule(At, r"^\s*❯ (?:\S+ )?{file}:{line}:{column}$"),
        rule(Fail, r"^\s*(?<message>(?:Test Files|Tests) +{some} failed.*)"),
        rule(Fail, r"^ +Errors  {some} errors?$"),
        // The final summary has two spaces here. While it runs, Vitest redraws it with one.
        rule(Pass, r"^ (?<message>Test Files  \d+ passed.*)"),
        watcher(Benign, r"^ (?:PASS  Waiting|FAIL  Tests failed\. Watching) for file changes"),
        rule(Benign, r"^\s*● (?:Console|Validation Warning|Deprecation Warning)"),
        rule(Heading, r"^  ● Test suite failed to run$"),
        rule(Heading, r"^  ● {title}$"),
        rule(Skip, r"^\s+Jest encountered an unexpected token"),
        rule(Addition, r"^\s+(?<message>(?:Expected|Received|Actual)(?: \w+)*: .*)"),
        rule(Summary, r"^ ?FAIL +\S+\.[cm]?[jt]sx?\b"),
        rule(Step, r"^ ?(?:RUNS +\S+\.[cm]?[jt]sx?$|Determining test suites to run)"),
        rule(Fail, r"^(?:Test Suites|Tests): +{some} failed"),
        rule(Ready, r"^Tests: +(?:\d+ \w+, )*\d+ passed"),
        rule(Pass, r"^Test Suites: +(?:\d+ skipped, )?\d+ passed"),
        watcher(Benign, r"^Watch Usage"),
        rule(Pass, r"^  (?<message>\d+ passing) \("),
        rule(Summary, r"^  {some} failing$"),
        rule(Benign, r"^\s*(?:ok \d+\b|not ok \d+ .*# TODO|# Subtest: |1\.\.\d+$)"),
        rule(Heading, r"^\s*not ok \d+ (?:- )?{title}$"),
        rule(Detail, r"^\s+(?<message>error:) \|-$"),
        rule(Detail, r"^\s+error: '(?<message>.*)'$"),
        rule(At, r"^\s+(?:Test|Suite)Context\.\S+ \({location}\)$"),
        rule(Pass, r"^(?:ℹ|#) fail 0$"),
        rule(Summary, r"^(?:ℹ|#) fail \d+$"),
        rule(Benign, r"^\s*✖ failing tests:"),
        rule(Benign, r"^\s*(?:✓|✔) .*(?:Error|error|[Ff]ail|in use|EADDRINUSE)"),
    ],
};
