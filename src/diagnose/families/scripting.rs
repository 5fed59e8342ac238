//! Ruby, PHP and Sass.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "scripting",
    nature: Nature::Server,
    rules: &[
        rule(Thrown, r"^(?:\S*ruby: )?(?<file>\S+\.rb):{line}:(?:in [`'][^']*':)? (?<message>.*\((?:\w+::)*[A-Z]\w+\)|syntax error.*)$"),
        rule(Thrown, r"^<internal:\S+:\d+:in [`'][^']*': {message}"),
        rule(At, r"^\s+(?:from |# )?(?<file>\S+\.rb):{line}:in "),
        rule(Pass, r"^\d+ (?:examples?, 0 failures(?:, \d+ pending)?$|runs, \d+ assertions, 0 failures, 0 errors)"),
        rule(Fail, r"^\d+ (?:examples?|runs, \d+ assertions), \d+ failures?"),
        rule(Thrown, r"^{stamp}(?:PHP )?(?<message>(?:Parse|Fatal) error: .*) in (?<file>\S+)(?: on line |:){line}$"),
        rule(Ready, r"(?<message>Development Server \(\S+\) started)"),
        watcher(Benign, r"^Sass is watching for changes"),
        rule(Pass, r"^{stamp}(?<message>Compiled \S+ to \S+\.css)"),
        rule(At, r"^\s+(?<file>\S+\.s[ac]ss) {line}:{column} "),
    ],
};
