//! gcc, clang, their linkers and build systems, and the many compilers that write as they do.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "c",
    nature: Nature::Builder,
    rules: &[
        rule(Fault, r"^{place}: (?:fatal )?[Ee]rror(?: ?\[?\w+\]?)?: {message}"),
        rule(Fault, r"^\s*{file}\({line},{column}\): error {message}"),
        rule(Benign, r"^\S+:\d+(?::\d+)?: (?:warning|note): "),
        rule(Fault, r"(?<message>(?:undefined reference to|multiple definition of) .*)"),
        rule(Summary, r"^(?:collect2|clang(?:\+\+)?(?:-\d+)?): error: (?:ld returned|linker command failed)"),
        rule(Fault, r"^(?:\S*/)?(?:gcc|g\+\+|cc|cc1\w*|clang\S*|ld(?:\.\w+)?): (?:(?:fatal )?error:|cannot find) "),
        rule(Fault, r"^(?<file>\S+):{line}: \*\*\* {message}"),
        rule(Logged, r"^g?make(?:\[\d+\])?: \*\*\* No (?:rule|targets)"),
        rule(Summary, r"^(?:g?make(?:\[\d+\])?: \*\*\* .*[^)]$|ninja: build stopped|{some} errors? generated\.)"),
        rule(Heading, r"^CMake Error at {place}"),
        rule(Thrown, r"^\S+: {place}: (?<message>.*Assertion .* failed\.)"),
    ],
};
