//! Node's exceptions, its reloaders and its package managers.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "node",
    kind: ToolKind::Builder,
    rules: &[
        watcher(Begin, r"^\[nodemon\] restarting"),
        watcher(Reload, r"^\[nodemon\] starting "),
        watcher(Fail, r"^\[nodemon\] (?<message>app crashed)"),
        watcher(Done, r"^\[nodemon\] (?<message>clean exit)"),
        watcher(Reload, r"^(?:Restarting '|{stamp}\[tsx\] .*(?:Restarting|Rerunning)|\[INFO\] \S+ Restarting: )"),
        watcher(Fail, r"^Failed running '"),
        watcher(Done, r"^(?<message>Completed running '.*')"),
        rule(NextLocation, r"^(?<file>(?:file://)?/.+\.[cm]?[jt]sx?):{line}$"),
        rule(RuntimeError, r"^\s*(?<title>{exception}): {location}: {message}"),
        rule(RuntimeError, r"^\s*(?<title>{exception}): {file}: (?<message>.*) \({line}:{column}\):?$"),
        // A template engine's: the place, some of the template, and then the message.
        rule(Traceback, r"^(?<title>{exception}): (?<file>/\S+\.(?:ejs|pug)):{line}$"),
        rule(Cause, r"^\s+\[cause\]: {message}"),
        rule(At, r"^\s+at (?:.*? \(|[\w<>$.]+ )?(?:webpack-internal:///(?:\(\w+\)/)?)?(?<file>(?:file://)?[^\s:(][^:]*?)(?:\?[^:]*)?:{line}:{column}\)?(?: \{)?$"),
        rule(Fail, r"^Node\.js v\d+\.\d+\.\d+$"),
        rule(Logged, r"^npm (?:error|ERR!) (?<message>Missing script: .*|enoent Could not .*|ERESOLVE .*|404 Not Found.*|notarget No .*)"),
        rule(Summary, r"^npm (?:error|ERR!) {message}"),
        rule(Benign, r"^npm (?:error$|ERR!$|warn|WARN)"),
        rule(Summary, r#"(?:ELIFECYCLE|^error Command failed|^error: script ".*" exited|ERROR +run failed|command finished with error)"#),
        rule(Logged, r"\bERR_PNPM_\w+"),
    ],
};
