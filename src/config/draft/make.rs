//! The `dev` target of a Makefile or a justfile.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::{
    folder::Folder,
    package_json::Package,
    proposal::{Proposal, Replaces},
    shell_text::{keeps_running, words},
};

const TOOLS: [(&str, &[&str]); 2] = [
    ("just", &["justfile", "Justfile", ".justfile"]),
    ("make", &["GNUmakefile", "makefile", "Makefile"]),
];

#[derive(Default)]
struct Target<'a> {
    /// What follows the colon.
    prerequisites: String,
    /// A just recipe has a parameter without a default.
    needs_argument: bool,
    recipe: Vec<&'a str>,
}

pub fn read(folder: &Folder) -> Vec<Proposal> {
    let dev = |(tool, files): (&str, &[&'static str])| {
        let source = folder.first_of(files)?;
        let text = folder.read(source)?;
        let targets = targets(&text, tool);
        let needs_argument = targets.get("dev")?.needs_argument;
        let script = all_steps(&targets, tool);
        let leaves_it_behind = script.trim_end().ends_with('&');
        let mut task = folder.main_service(source, "dev", format!("{tool} dev"));
        task.runs = script;
        Package::of(folder).complete(&mut task);
        let is_server = !leaves_it_behind && keeps_running(folder, &task.runs);
        let task = Proposal { replaces: Replaces::OwnFolder, ..task }
            .unsure_unless(is_server, "it may only set things up, and end");
        Some(task.unsure_unless(!needs_argument, "it needs an argument"))
    };
    TOOLS.into_iter().filter_map(dev).collect()
}

/// The recipes of `dev` and of the targets that it leads to, in the order in which they may run.
fn all_steps(targets: &HashMap<&str, Target>, tool: &str) -> String {
    let (mut names, mut next) = (IndexSet::from(["dev"]), 0);
    let mut recipes = Vec::new();
    while let Some(target) = names.get_index(next).and_then(|name| targets.get(name)) {
        let calls_tool = |line: &&&str| line.contains("MAKE") || words(line).any(|it| it == tool);
        let called = target.recipe.iter().filter(calls_tool).flat_map(|line| words(line));
        names.extend(
            words(&target.prerequisites).chain(called).filter(|it| targets.contains_key(it)),
        );
        recipes.push(target.recipe.join("\n"));
        next += 1;
    }
    recipes.reverse();
    recipes.join("\n")
}

fn targets<'a>(text: &'a str, tool: &str) -> HashMap<&'a str, Target<'a>> {
    let (mut targets, mut current) = (HashMap::<_, Target>::new(), Vec::new());
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
    {
        if line.starts_with([' ', '\t']) {
            let step = line.trim().trim_start_matches(['@', '-', '+']);
            current.iter().for_each(|name| targets.entry(*name).or_default().recipe.push(step));
            continue;
        }
        current.clear();
        let Some((left, right)) = line.split_once(':').filter(|(_, right)| !right.starts_with('='))
        else {
            continue;
        };
        let mut left = left.trim_start_matches('@').split_whitespace();
        match tool {
            "just" => current.extend(left.next()),
            _ if left.clone().any(|word| word.contains('=')) => continue,
            _ => current.extend(left.by_ref()),
        }
        let (prerequisites, step) =
            right.split('#').next().map_or(("", ""), |it| it.split_once(';').unwrap_or((it, "")));
        let needs_argument =
            left.next().is_some_and(|it| !it.contains('=') && !it.starts_with('*'));
        for name in &current {
            let target = targets.entry(name).or_default();
            target.prerequisites += &format!(" {prerequisites}");
            target.needs_argument = needs_argument;
            target.recipe.push(step);
        }
    }
    targets
}
