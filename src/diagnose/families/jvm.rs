//! javac, kotlinc, Maven, Gradle, Spring Boot and Java's stack traces.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "jvm",
    kind: ToolKind::Builder,
    rules: &[
        rule(SourceError, r"^\[ERROR\] {file}:\[{line},{column}\] {message}"),
        rule(SourceError, r"^e: {location}:? {message}"),
        rule(RuntimeError, r#"^Exception in thread "[^"]*" {message}"#),
        rule(Addition, r"^(?:\[ERROR\])? +(?<message>symbol: .*)"),
        rule(Cause, r"^Caused by: {message}"),
        rule(Skip, r"^\s+at (?:\S+/)?(?:javax?|jdk|sun|com\.sun|jakarta|kotlinx?|scala|junit|io\.netty|org\.(?:junit|apache|springframework|gradle|hibernate|opentest4j|assertj|eclipse))\."),
        rule(At, r"^\s+at \S+\((?<file>[\w$]+\.\w+):{line}\)"),
        rule(Begin, r"^\[INFO\] Scanning for projects"),
        rule(Pass, r"(?<message>BUILD SUCCESS(?:FUL)?)\b"),
        rule(Fail, r"(?<message>BUILD FAIL(?:URE|ED))\b"),
        rule(Heading, r"^\[ERROR\] (?<title>\S+) +(?:-- )?Time elapsed.*<<< (?:FAILURE|ERROR)!"),
        rule(Summary, r"^\[ERROR\] (?:COMPILATION ERROR|Tests run:)"),
        rule(Skip, r"^\[ERROR\] (?:To see the full|Re-run Maven|For more information|(?:-> )?\[Help \d|\[ERROR\] Some problems|The build could not read)"),
        rule(Heading, r"^\* What went wrong:"),
        rule(Heading, r"^(?<title>\S+ > .*) FAILED$"),
        watcher(Begin, r"^Change detected, executing build"),
        rule(Pass, r"(?<message>Started \w+ in [\d.]+ seconds)"),
        rule(Summary, r"^APPLICATION FAILED TO START"),
    ],
};
