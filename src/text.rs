//! Short phrases for messages.

use std::fmt::Display;

/// A number with its noun.
pub fn count(number: usize, one: &str, several: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { several })
}

/// Such as "2 tasks: web, api".
pub fn summary(tasks: &[impl Display]) -> String {
    match tasks {
        [] => "no tasks".into(),
        _ => format!("{}: {}", count(tasks.len(), "task", "tasks"), some_of(tasks.iter())),
    }
}

/// The first few names, and how many more there are.
pub fn some_of(mut names: impl Iterator<Item = impl Display>) -> String {
    const MAX_SHOWN: usize = 12;
    let shown: Vec<_> = names.by_ref().take(MAX_SHOWN).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
