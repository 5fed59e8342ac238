//! Ruby, PHP, Perl, shell scripts, Less and Sass.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "scripting",
    kind: ToolKind::Server,
    rules: &[
        rule(RuntimeError, r"^(?:\S*ruby: )?(?<file>\S+\.rb):{line}:(?:in [`'][^']*':)? (?<message>.*\((?:\w+::)*[A-Z]\w+\)|syntax error.*)$"),
        rule(RuntimeError, r"^<internal:\S+:\d+:in [`'][^']*': {message}"),
        rule(At, r"^\s+(?:from |# )?(?<file>\S+\.rb):{line}:in "),
        rule(Heading, r"^(?<title>[\w:]+#test_\w+)(?: \[{location}\])?:$"),
        rule(Pass, r"^\d+ (?:examples?, 0 failures(?:, \d+ pending)?$|runs, \d+ assertions, 0 failures, 0 errors)"),
        rule(Fail, r"^\d+ (?:examples?|runs, \d+ assertions), \d+ failures?"),
        rule(RuntimeError, r"^{stamp}(?:PHP )?(?<message>(?:Parse|Fatal) error: .*) in (?<file>\S+)(?: on line |:){line}$"),
        rule(ServerError, r"\[\d\d\d\]: (?<title>[A-Z]+ /[^\s?]*)\S* - (?<message>.*) in (?<file>\S+)(?: on line |:){line}$"),
        rule(RequestOk, r"\[(?<message>[23]\d\d)\]: (?<title>[A-Z]+ /[^\s?]*)\S*$"),
        rule(ServerError, r"\[(?<message>5\d\d)\]: (?<title>[A-Z]+ /[^\s?]*)"),
        rule(Ready, r"(?<message>Development Server \(\S+\) started)"),
        rule(RuntimeError, r"^(?<message>(?:syntax error|Can't |Global symbol|Undefined subroutine|Died).*?) at (?<file>\S+) line {line}[.,]"),
        rule(RuntimeError, r"^(?:(?:\S*/)?(?:ba|da|z)?sh: line \d+|(?<file>\S+): line {line}): (?<message>syntax error.*|.*: (?:command not found|unbound variable|Permission denied|No such file or directory))$"),
        rule(SourceError, r"^(?<message>\w+Error: .*) in {file} on line {line}, column {column}:$"),
        watcher(Benign, r"^Sass is watching for changes"),
        rule(Pass, r"^{stamp}(?<message>Compiled \S+ to \S+\.css)"),
        rule(At, r"^\s+(?<file>\S+\.s[ac]ss) {line}:{column} "),
    ],
};
