//! The source keeps to the layers of ARCHITECTURE.md.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

const FRONT_ENDS: [&str; 8] = ["cli", "tui", "mcp", "serve", "proxy", "hook", "relay", "setup"];
/// From the top down. A module may import from its own layer and from those below it.
const LAYERS: [&[&str]; 7] = [
    &FRONT_ENDS,
    &["supervisor"],
    &["local", "remote", "check", "guard", "notices", "access", "doctor"],
    &["api", "context", "view"],
    &["keeper", "store", "logs", "diagnose", "config", "watch", "browser"],
    &["task", "error", "text", "secrets", "http", "channels", "terminal"],
    &["os"],
];
/// Every module may use this layer and those below it.
const VOCABULARY: usize = 5;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"//.*|(?-u:\w+)|::|\S").unwrap());
static IMPORTS: LazyLock<Vec<(Module, Module)>> = LazyLock::new(imports);

type Module = Vec<String>;
type Graph = BTreeMap<String, BTreeSet<String>>;

fn layer(module: &str) -> usize {
    let layer = LAYERS.iter().position(|layer| layer.contains(&module));
    layer.unwrap_or_else(|| panic!("{module} is in no layer; add it here and to ARCHITECTURE.md"))
}

/// Every module of the program, with its own path and those that it names. Tests are left out.
fn imports() -> Vec<(Module, Module)> {
    fn walk(dir: &Path, parent: &[String], found: &mut Vec<(Module, Module)>) {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let mut module = parent.to_vec();
            module.extend((stem != "mod").then(|| stem.clone()));
            if ["tests", "fuzz", "lib", "main"].contains(&&*stem) {
                continue;
            } else if path.is_dir() {
                walk(&path, &module, found);
            } else if path.extension().is_some_and(|it| it == "rs") {
                let paths = paths_in(&fs::read_to_string(&path).unwrap(), &module);
                found.extend(paths.into_iter().map(|path| (module.clone(), path)));
            }
        }
    }
    let mut found = Vec::new();
    walk(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut found);
    found
}

/// The paths that begin with `crate` or `super`, and those of re-exports, with braces expanded.
fn paths_in(source: &str, module: &[String]) -> Vec<Module> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = source.replace("\npub use ", "\nself::").replace("pub(super)", "");
    let mut tokens =
        TOKEN.find_iter(&code).map(|it| it.as_str()).filter(|it| !it.starts_with("//")).peekable();
    let mut paths = vec![module.to_vec()];
    while let Some(&next) = tokens.peek() {
        match next {
            "crate" | "super" | "self" => expand(&mut tokens, module.to_vec(), &mut paths),
            _ => drop(tokens.next()),
        }
    }
    paths.retain(|path| !path.is_empty());
    paths
}

fn expand<'a>(
    tokens: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>,
    mut path: Module,
    paths: &mut Vec<Module>,
) {
    loop {
        match tokens.next().unwrap() {
            "{" => {
                while tokens.next_if_eq(&"}").is_none() {
                    expand(tokens, path.clone(), paths);
                    while tokens.next_if(|it| ![",", "}"].contains(it)).is_some() {}
                    tokens.next_if_eq(&",");
                }
                return;
            }
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            name => path.push(name.into()),
        }
        if tokens.next_if_eq(&"::").is_none() {
            return paths.push(path);
        }
    }
}

/// Which of the modules directly inside `parent` import which. Its own file counts as one more.
fn graph_inside(parent: &[&str]) -> Graph {
    let modules: BTreeSet<_> = IMPORTS.iter().map(|(module, _)| &module[..]).collect();
    let child = |path: &Module| match path.get(..=parent.len()) {
        _ if path.get(..parent.len())? != parent => None,
        Some(child) if modules.contains(child) => child.last().cloned(),
        _ => Some("mod.rs".to_owned()),
    };
    let mut graph = Graph::new();
    for (from, to) in IMPORTS.iter().filter_map(|(from, to)| child(from).zip(child(to))) {
        if from != to {
            graph.entry(from).or_default().insert(to);
        }
    }
    graph
}

/// What is left after removing, again and again, all that nothing imports or that imports nothing.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.retain(|from, to| !to.is_empty() && before.values().any(|it| it.contains(from)));
        graph.values_mut().for_each(|to| to.retain(|it| before.contains_key(it)));
        if graph == before {
            return graph;
        }
    }
}

#[test]
fn imports_point_downward_and_front_ends_know_only_the_supervisor() {
    let mut faults = BTreeSet::new();
    for (module, path) in IMPORTS.iter() {
        let (from, to) = (module[0].as_str(), path[0].as_str());
        let is_allowed = match (from, to) {
            ("local", "remote") | ("remote", "local") => false,
            _ if FRONT_ENDS.contains(&from) => {
                ["supervisor", "api"].contains(&to) || !(1..VOCABULARY).contains(&layer(to))
            }
            _ => layer(from) <= layer(to),
        };
        if !is_allowed {
            faults.insert(format!("{} imports {}", module.join("::"), path.join("::")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_modules_form_a_cycle_nor_do_the_parts_of_the_keeper() {
    for (parent, known) in [
        (&[][..], ("supervisor", "remote")),
        (&["keeper"], ("driver", "lifecycle")),
        (&["keeper", "process"], ("run", "reaper")),
        (&["keeper", "readiness"], ("monitor", "schedule")),
    ] {
        let mut graph = graph_inside(parent);
        assert_eq!(cycles(graph.clone()), Graph::new(), "inside {parent:?}");
        // The check does see imports, and would find the opposite one.
        graph.entry(known.1.into()).or_default().insert(known.0.into());
        assert!(cycles(graph).contains_key(known.0), "{parent:?} has no {known:?}");
    }
}

#[test]
fn every_unix_call_is_in_os() {
    fn offenders(dir: &Path, unix: &Regex) -> Vec<String> {
        let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths
            .filter(|it| !["os", "tests"].contains(&it.file_stem().unwrap().to_str().unwrap()));
        let search = |path: std::path::PathBuf| match fs::read_to_string(&path) {
            _ if path.is_dir() => offenders(&path, unix),
            Ok(text) if unix.is_match(text.split("#[cfg(test)]").next().unwrap()) => {
                vec![path.display().to_string()]
            }
            _ => Vec::new(),
        };
        paths.flat_map(search).collect()
    }
    let unix =
        Regex::new(r"(?-u)\b(rustix|libc|signal_hook|uzers|unix|fd)::|\bUnix(Stream|Listener)\b")
            .unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(offenders(&source, &unix), [""; 0]);
    assert!(!offenders(&source.join("os"), &unix).is_empty());
}
