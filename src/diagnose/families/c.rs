//! gcc, clang, their linkers and build systems, and the many compilers that share their format.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "c",
    kind: ToolKind::Builder,
    rules: &[
        rule(SourceError, r"^{location}: (?:fatal )?[Ee]rror(?: ?\[?\w+\]?)?: {message}"),
        rule(SourceError, r"^\s*{file}\({line},{column}\): error {message}"),
        rule(Benign, r"^\S+:\d+(?::\d+)?: (?:warning|note): "),
        rule(SourceError, r"(?<message>(?:undefined reference to|multiple definition of) .*)"),
        rule(Summary, r"^(?:collect2|clang(?:\+\+)?(?:-\d+)?): error: (?:ld returned|linker command failed)"),
        rule(SourceError, r"^(?:\S*/)?(?:gcc|g\+\+|cc|cc1\w*|clang\S*|ld(?:\.\w+)?): (?:(?:fatal )?error:|cannot find) "),
        rule(SourceError, r"^(?<file>\S+):{line}: \*\*\* {message}"),
        rule(Logged, r"^g?make(?:\[\d+\])?: \*\*\* No (?:rule|targets)"),
        rule(Summary, r"^(?:g?make(?:\[\d+\])?: \*\*\* .*[^)]$|ninja: build stopped|{some} errors? generated\.)"),
        rule(Heading, r"^CMake Error at {location}"),
        rule(RuntimeError, r"^\S+: {location}: (?<message>.*Assertion .* failed\.)"),
    ],
};
