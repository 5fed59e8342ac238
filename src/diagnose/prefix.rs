//! Splits off the prefix that tools such as concurrently or turbo put before each command's lines.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

const PREFIX: &str = r"(?x) ^(?:
      \[ (\d{1,2} | [A-Za-z@][\w@:/.-]*) \ * \]                 # concurrently, npm-run-all
    | ([a-z@][\w@/.-]* : [a-z][\w:-]*) :                        # turbo
    | ([a-z][\w.-]* / [\w/.-]+ \ [a-z][\w:-]*) :                # pnpm
    | (?:\d\d:\d\d:\d\d\ )? ([A-Za-z][\w.-]*) \ + \|            # foreman, compose
    ) (?:\ |$)";

/// Log levels and tools' own tags. They look like prefixes, but the rules expect to see them.
#[rustfmt::skip]
const OWN_TAGS: &[&str] = &[
    "crit", "critical", "debug", "emerg", "err", "error", "fatal", "info", "notice", "success", "trace", "warn", "warning",
    "nodemon", "serve", "tsx", "vite", "watch", "webpack-cli", "webpack-dev-server",
];

/// A line's prefix, if it has one, and the rest.
pub(super) fn split(line: &str) -> (Option<&str>, &str) {
    static REGEX: LazyLock<Regex> = LazyLock::new(|| {
        RegexBuilder::new(PREFIX).unicode(false).build().expect("the pattern is valid")
    });
    let prefixed = || {
        let groups = REGEX.is_match(line.as_bytes()).then(|| REGEX.captures(line.as_bytes()))??;
        let name = line.get(groups.iter().skip(1).flatten().next()?.range())?;
        (!is_own_tag(name)).then_some((Some(name), line.get(groups.get(0)?.end()..)?))
    };
    prefixed().unwrap_or((None, line))
}

fn is_own_tag(name: &str) -> bool {
    let is_error_code = name.contains('_') && !name.contains(char::is_lowercase);
    is_error_code
        || name.starts_with("plugin:")
        || OWN_TAGS.iter().any(|tag| tag.eq_ignore_ascii_case(name))
}
