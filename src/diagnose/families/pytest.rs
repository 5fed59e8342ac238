//! pytest and unittest.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "pytest",
    kind: ToolKind::Checker,
    rules: &[
        rule(Begin, r"^=+ test session starts =+$"),
        rule(Heading, r"^_{2,} ERROR collecting {file} _{2,}$"),
        rule(Heading, r"^_+ (?<title>(?:ERROR at \w+ of )?[\w.]*[Tt]est.*?) _+$"),
        rule(Frame, r#"^E\s+File "(?<file>[^"]+)", line {line}"#),
        rule(Frame, r"^(?<file>\S+\.py):{line}:(?: in \S+| \w+)?$"),
        rule(Detail, r"^E\s+(?<message>assert .*|[\w.]+: .*|{exception}|fixture .*)"),
        rule(Skip, r"^E(?:\s|$)"),
        rule(Skip, r"^(?:ImportError while importing test module|Traceback:$)"),
        rule(Benign, r"^(?:=+ (?:short test summary info|warnings summary)|-+ Captured \w+ \w+) "),
        rule(Summary, r"^(?:FAILED|ERROR) (?<message>\S+\.py\b.*)"),
        rule(Fail, r"^=* ?(?<message>(?:\d+ \w+, )*{some} (?:failed|errors?)(?:, \d+ \w+)*) in [\d.]+s"),
        rule(Pass, r"^=* ?(?<message>\d+ passed(?:, \d+ \w+)*) in [\d.]+s"),
        rule(Fail, r"^=* ?(?<message>no tests ran) in [\d.]+s"),
        rule(Done, r"^=+ (?<message>\d+ (?:skipped|deselected|xfailed).*) in [\d.]+s"),
        rule(Heading, r"^(?:FAIL|ERROR): (?<title>\w+) \([\w.]+\)"),
        rule(Fail, r"^FAILED \((?:failures|errors)="),
        rule(Pass, r"^OK(?: \(skipped=\d+\))?$"),
    ],
};
