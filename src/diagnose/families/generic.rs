//! Rules for tools that have no family. A word such as "error" counts only where tools put a
//! verdict, never in mid-sentence.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "generic",
    kind: ToolKind::Builder,
    rules: &[
        rule(Benign, r"^\s*{stamp}(?:WARN(?:ING)?|[Ww]arn(?:ing)?|DEBUG)\b"),
        rule(Benign, r"^\s*(?:[Ee]rror|ERROR):? +(?:none|null|nil|false|undefined|0),?$"),
        rule(Pass, r"\b(?<message>[Rr]eady to accept connections)"),
        // A database logs its clients' mistakes, which are no problem of its own.
        rule(Benign, r"\[\d+\] (?:\S+@\S+ )?(?:ERROR:  |FATAL:  (?:the database system|role|database|password|terminating))"),
        rule(RuntimeError, r"^\s*{stamp}(?:Uncaught |Unhandled [Ee]xception[.:] )?(?<message>{exception}(?: \[\w+\])?:(?: .*|$))"),
        rule(RuntimeError, r"^(?:[a-z]\w*\.)+[A-Z]\w*(?:Error|Exception)$"),
        rule(Logged, r"(?<message>(?:[Cc]ould not .*|listen .*)?(?:[Aa]ddress already in use|EADDRINUSE|port is already allocated).*)"),
        rule(Logged, r"^(?:\S*/)?\w*sh: (?:(?:line )?\d+: )?.*(?:not found|Permission denied|No such file or directory|[Ss]yntax error)"),
        rule(Logged, r"^(?:.*: line \d+: +\d+ )?(?:Segmentation fault|Bus error|Illegal instruction|Aborted|Killed)(?:$| {2}| \(core)"),
        rule(SourceError, r"^(?:error|ERROR|Error):? (?:in |at )?{location}:? (?:- )?{message}"),
        rule(SourceError, r"^{location}:? (?:- )?(?:ERROR|[Ss]yntax error)\b:? {message}"),
        rule(SourceError, r"^error: \S"),
        rule(Logged, r"^[\w./-]+: (?:fatal )?error: \S"),
        rule(Fail, r"^\s*{stamp}{icon}(?:[Bb]uild|[Cc]ompilation|[Cc]ompile|[Rr]ebuild|[Tt]ests?) (?:failed|FAILED)\b"),
        rule(Logged, r"^\s*{stamp}(?<message>(?:ERROR|FATAL|CRITICAL|PANIC)\b[: ] *[^\s=].*|(?:[Ff]atal(?: error)?|error): .*)"),
        rule(Logged, r"^\s*(?:[a-z]+: )?{stamp}\[(?:ERROR|FATAL|CRITICAL|error|fatal|emerg)\]:? {message}"),
        rule(Logged, r"^{stamp}[\w.-]+ - (?:ERROR|CRITICAL) - {message}"),
        rule(Logged, r#"(?:(?:^|\s)level=|"(?:level|severity)": ?")(?:error|fatal|ERROR|FATAL|CRITICAL)\b"#),
        rule(Pass, r"^\s*{stamp}{icon}(?<message>(?:[Cc]ompiled successfully|[Cc]ompiled with warnings|[Bb]uild (?:succeeded|successful)|Successfully compiled|All tests passed).*)"),
        rule(Done, r"^\s*{stamp}{icon}(?<message>(?:Done|[Bb]uilt|[Rr]ebuilt|[Cc]ompiled) in \d.*|[Bb]uild (?:completed?|finished)\b.*)"),
        watcher(Begin, r"^\s*{stamp}(?:[Rr]ebuilding|[Rr]ecompiling)(?:\.\.\.|…|$)"),
        rule(Begin, r"^\s*{stamp}(?:Compiling|Building|[Bb]uild started)(?:\.\.\.|…)$"),
        watcher(Reload, r"^\s*{stamp}(?:(?:[Ff]ile )?[Cc]hanges? detected|[Ff]ile changed|(?:[Rr]estarting|[Rr]eloading)(?: server)?(?:\.\.\.|…|$| due to))"),
        watcher(Benign, r"\b(?:[Ww]atching|[Ww]aiting) for (?:file )?changes"),
        rule(Benign, r"\b(?:[Ff]ailed|[Ee]rror|[Nn]ot|[Ss]topped|longer) listening"),
        rule(Ready, r"^\s*{stamp}(?:\S{1,4} )?(?:INFO:? +)?(?<message>(?:(?:[\w-]+ ){0,3}(?:[Ll]istening (?:on|at)|[Ss]erver (?:is )?(?:running|started|ready) (?:on|at))|[Ll]istening$|Serving HTTP on|Running on http).*)"),
    ],
};
