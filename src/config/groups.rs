//! Groups: entries that have `depends_on` and no command, and so stand for other tasks.

use indexmap::{IndexMap, IndexSet};

use super::{
    document::{Node, Parsed},
    keys::is_spelling_of,
};
use crate::task::{Command, Name, Spec};

pub fn is_group(spec: &Spec) -> bool {
    matches!(&spec.command, Command::Shell(text) if text.is_empty())
}

/// Refuses an entry without a command that looks like a task whose command was forgotten.
pub fn check(node: Node, spec: &Spec) -> Parsed<()> {
    let fits =
        |entry: &Node| ["depends_on", "description"].iter().any(|it| is_spelling_of(entry.key, it));
    let or_else = match node.entries()?.into_iter().find(|entry| !fits(entry)) {
        _ if spec.depends_on.is_empty() => String::new(),
        Some(entry) => format!(", or remove {} to make it a group", entry.key),
        None => return Ok(()),
    };
    Err(node.key_error(format!(
        "the task {:?} has no command; add one, such as command = \"npm run dev\"{or_else}",
        node.key
    )))
}

/// Takes the groups out of `entries`, which have no cycle, and gives the members of each. A
/// dependency on a group becomes one on its members.
pub fn extract(entries: &mut IndexMap<Name, Spec>) -> IndexMap<Name, Vec<Name>> {
    let groups: IndexMap<_, _> = entries.extract_if(.., |_, spec| is_group(spec)).collect();
    for spec in entries.values_mut() {
        spec.depends_on = members(&spec.depends_on, &groups);
    }
    groups.iter().map(|(name, spec)| (name.clone(), members(&spec.depends_on, &groups))).collect()
}

/// The tasks that `names` stand for, each once.
fn members(names: &[Name], groups: &IndexMap<Name, Spec>) -> Vec<Name> {
    let (mut seen, mut pending) = (IndexSet::new(), Vec::from_iter(names.iter().rev()));
    while let Some(name) = pending.pop() {
        if seen.insert(name) {
            pending.extend(groups.get(name).into_iter().flat_map(|it| it.depends_on.iter().rev()));
        }
    }
    seen.into_iter().filter(|name| !groups.contains_key(*name)).cloned().collect()
}
