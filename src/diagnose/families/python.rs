//! Python's tracebacks, and Django, Flask, uvicorn and gunicorn.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "python",
    kind: ToolKind::Server,
    rules: &[
        rule(Traceback, r"Traceback \(most recent call last\):$"),
        rule(Frame, r#"^[\s|]*File "(?<file>[^"]+)", line {line}"#),
        rule(Detail, r"^\s+\| (?<message>{exception}(?:Group)?: .*)"),
        rule(Benign, r"^\S+:\d+: \w*Warning: "),
        rule(RuntimeError, r"^\S*python[\d.]*: (?<message>(?:can't open file|No module named) .*)"),
        watcher(Begin, r"^{stamp}(?:INFO )?(?:Watching for file changes with \w+|\S+ changed, reloading\.)$"),
        rule(Step, r"^Performing system checks"),
        rule(Pass, r"^(?<message>Starting (?:\S+ version \S+ )?development server at .*)"),
        rule(Skip, r"^ERRORS:$"),
        rule(SourceError, r"^\S+: \(\w+\.E\d+\) "),
        watcher(Reload, r"^ \* (?:Detected change in|Restarting with) "),
        rule(Ready, r"^ \* (?<message>Debugger is active!)"),
        // The next two lines are printed before the application is loaded.
        rule(Benign, r"(?:Uvicorn running on|\] Listening at:) "),
        rule(Benign, r"\] Control socket listening at "),
        watcher(Begin, r"(?:Will watch for changes in these directories|detected (?:file )?changes? in .*Reloading\.\.\.)"),
        rule(Reload, r"\bStarted server process \["),
        rule(Step, r"Waiting for application startup"),
        rule(Pass, r"(?<message>Application startup complete)"),
        rule(Fail, r"Application startup failed"),
        rule(Summary, r"Exception in ASGI application"),
        watcher(Reload, r"\[INFO\] Worker reloading: "),
        rule(Reload, r"\[INFO\] Booting worker with pid"),
    ],
};
