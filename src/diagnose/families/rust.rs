//! rustc, cargo, panics and cargo-watch.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "rust",
    kind: ToolKind::Builder,
    rules: &[
        rule(Step, r"^ +(?:Compiling|Checking) \S+ v\d"),
        rule(Done, r"^ +(?<message>Finished .*target\(s\)) in "),
        rule(Reload, r"^ +Running `"),
        rule(Step, r"^running \d+ tests?$"),
        rule(Summary, r"^error: (?:could not compile|aborting due to|test failed|\d+ targets? failed|process didn't exit)"),
        rule(SourceError, r"^error\[E\d+\]: "),
        rule(At, r"^\s*--> {location}$"),
        rule(Benign, r"^(?:warning|note|help)(?:\[\w+\])?: "),
        rule(Heading, r"^thread '(?:main|(?<title>[^']*))'(?: \(\d+\))? panicked at {location}:$"),
        rule(Addition, r"^ +(?<message>(?:left|right): .*)"),
        rule(Addition, r"^ +\|[ |_-]*\^+ (?<message>expected .*, found .*)"),
        rule(Ready, r"^(?<message>test result: ok\. [1-9]\d* passed)"),
        rule(Ready, r"^(?<message>test result: ok)"),
        rule(Summary, r"^test result: FAILED"),
        rule(Benign, r"^test \S+ .*\.\.\. (?:ok|ignored)"),
        watcher(Begin, r"^\[Running '"),
        watcher(Done, r"^\[(?<message>Finished running\. Exit status: 0)\]"),
        watcher(Fail, r"^\[(?<message>Finished running\. Exit status: \d+)\]"),
    ],
};
