//! The folders below the root that may hold a part of the project.

use indexmap::IndexMap;

use super::folder::Folder;

/// Folders that hold other people's code, or nothing to run.
const SKIPPED: [&str; 12] = [
    "build",
    "dist",
    "example",
    "examples",
    "fixtures",
    "node_modules",
    "target",
    "templates",
    "test",
    "tests",
    "third_party",
    "vendor",
];
/// Folders that hold one application in each of their own.
const COLLECTIONS: [&str; 2] = ["apps", "services"];
/// Words in the name of a folder whose server is part of the application.
const PARTS: [&str; 17] = [
    "admin",
    "api",
    "app",
    "back",
    "backend",
    "client",
    "dashboard",
    "front",
    "frontend",
    "server",
    "service",
    "site",
    "ui",
    "web",
    "webapp",
    "worker",
    "www",
];

/// The workspaces, the folders one level down, and those in `apps` and `services`.
pub fn of<'a>(root: &Folder<'a>) -> Vec<Folder<'a>> {
    let workspaces = workspace_globs(root);
    let others = COLLECTIONS.map(|dir| format!("{dir}/*")).into_iter().chain(["*".into()]);
    let mut folders = IndexMap::new();
    for (index, glob) in workspaces.iter().cloned().chain(others).enumerate() {
        for path in expand(root, &glob) {
            folders.entry(path).or_insert(index < workspaces.len());
        }
    }
    for glob in workspaces.iter().filter_map(|glob| glob.strip_prefix('!')) {
        let excluded = expand(root, glob);
        folders.retain(|path, _| !excluded.contains(path));
    }
    let folder =
        |(relative, is_workspace)| Folder { project: root.project, relative, is_workspace };
    folders.into_iter().map(folder).collect()
}

/// Whether a bare `up` should start a server in the folder `relative`, unlike one in `docs`.
pub fn is_part_of_application(relative: &str) -> bool {
    let name = relative.to_lowercase();
    relative.is_empty()
        || COLLECTIONS.iter().any(|dir| name.starts_with(&format!("{dir}/")))
        || name.split(['-', '_', '.', '/']).any(|word| PARTS.contains(&word))
}

/// The folders that `glob` matches. It is a path, or a path and a last `*` or `**`.
fn expand(root: &Folder, glob: &str) -> Vec<String> {
    let glob = glob.trim_start_matches("./").trim_end_matches('/');
    let mut paths = match glob.split_once('*') {
        Some((start, _)) => {
            let (dir, prefix) = start.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
            let names = root.list(dir).into_iter().filter(|name| name.starts_with(prefix));
            names.map(|name| format!("{dir}{name}")).collect()
        }
        None => vec![glob.to_owned()],
    };
    let is_usable = |part: &str| {
        !(part.is_empty()
            || part.starts_with('.')
            || part.contains(char::is_control)
            || SKIPPED.contains(&part))
    };
    paths.retain(|path| path.split('/').all(is_usable) && root.path(path).is_dir());
    paths
}

fn workspace_globs(root: &Folder) -> Vec<String> {
    let package = root.read_json("package.json").unwrap_or_default();
    let listed = package["workspaces"].as_array().or(package["workspaces"]["packages"].as_array());
    let mut globs: Vec<_> =
        listed.into_iter().flatten().filter_map(|it| it.as_str().map(String::from)).collect();

    // The value of `packages` is a list of strings, in either of YAML's two forms.
    let pnpm = root.read("pnpm-workspace.yaml").unwrap_or_default();
    let mut lines = pnpm.lines().map(|line| line.split('#').next().unwrap_or(line));
    let first = lines.find_map(|line| line.trim_start().strip_prefix("packages:"));
    let rest = lines.take_while(|line| !line.contains(':'));
    let items = first.into_iter().chain(rest).flat_map(|line| line.split(','));
    let items = items
        .map(|item| item.trim().trim_start_matches("- ").trim_matches(['[', ']', '"', '\'', ' ']));
    globs.extend(items.filter(|item| !item.is_empty()).map(String::from));
    globs
}
