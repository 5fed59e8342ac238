//! The scripts of `package.json`.

use std::path::Path;

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    folder::Folder,
    proposal::{Proposal, Role},
    shell_text::{has_any, keeps_running, words},
};
use crate::task::Command;

const SOURCE: &str = "package.json";
/// The first of these scripts that a package has is its service.
const SERVERS: [&str; 5] = ["dev", "develop", "start:dev", "serve", "start"];
const JOBS: [&str; 6] = ["build", "test", "lint", "check", "typecheck", "migrate"];
/// Words of a script that runs the scripts of workspaces.
const WORKSPACE_RUNNERS: &str = "turbo nx lerna workspace workspaces --workspace --workspaces -w -ws -r --recursive --parallel --filter -F";
const LOCK_FILES: [(&str, &str); 5] = [
    ("pnpm", "pnpm-lock.yaml"),
    ("yarn", "yarn.lock"),
    ("bun", "bun.lock"),
    ("bun", "bun.lockb"),
    ("npm", "package-lock.json"),
];

/// A folder's `package.json`, which is null if it has none.
pub struct Package<'a> {
    folder: &'a Folder<'a>,
    json: Value,
}

pub fn read(folder: &Folder) -> Vec<Proposal> {
    let package = Package::of(folder);
    let mut tasks = Vec::from_iter(package.install());
    let Some(scripts) = package.json["scripts"].as_object() else { return tasks };
    let (manager, main) =
        (package.manager(), SERVERS.into_iter().find(|name| scripts.contains_key(*name)));
    for name in scripts.keys() {
        let command = Command::Argv(vec![manager.into(), "run".into(), name.clone()]).to_string();
        let has_part = |words: &[&str]| name.split(':').any(|part| words.contains(&part));
        let mut task = match name.as_str() {
            name if Some(name) == main => folder.main_service(SOURCE, name, command),
            // The root's scripts usually run these for all workspaces.
            _ if folder.is_workspace => continue,
            name if JOBS.contains(&name) => folder.task(SOURCE, name, command, Role::Job),
            _ if has_part(&["dev", "watch", "storybook"]) && !has_part(&JOBS) => folder.task(
                SOURCE,
                name,
                command,
                Role::Manual("not part of a bare `taskward up`".into()),
            ),
            _ => continue,
        };
        package.complete(&mut task);
        if let Some(why) = package.doubt(name, &task.runs).filter(|_| task.is_started()) {
            task.role = Role::Unsure(why);
        }
        tasks.push(task);
    }
    tasks
}

impl<'a> Package<'a> {
    pub fn of(folder: &'a Folder<'a>) -> Self {
        Self { folder, json: folder.read_json(SOURCE).unwrap_or_default() }
    }

    /// Adds what follows from the scripts that `task` runs, if it runs any.
    pub fn complete(&self, task: &mut Proposal) {
        const RUNNERS: &str = "npm npx pnpm yarn bun";
        if !has_any(&task.runs, RUNNERS) {
            return;
        }
        let scripts = self.json["scripts"].as_object().into_iter().flatten();
        let scripts: Vec<_> =
            scripts.filter_map(|(name, text)| Some((name, text.as_str()?))).collect();
        let (mut texts, mut next) = (IndexSet::from([task.runs.as_str()]), 0);
        while let Some(&text) = texts.get_index(next) {
            for word in
                words(text).map(|it| it.trim_start_matches("npm:").trim_start_matches("pnpm:"))
            {
                let is_meant = |name: &str| match word.strip_suffix('*') {
                    Some(prefix) => !prefix.is_empty() && name.starts_with(prefix),
                    None => name == word || name.strip_prefix("pre") == Some(word),
                };
                texts.extend(
                    scripts.iter().filter(|(name, _)| is_meant(name)).map(|(_, text)| *text),
                );
            }
            next += 1;
        }
        task.runs = Vec::from_iter(texts).join("\n");
        task.runs_workspaces = self.folder.relative.is_empty()
            && has_any(&task.runs.replace('=', " "), WORKSPACE_RUNNERS);
        let root = self.folder.project.root();
        let install =
            if self.folder.is_workspace { Package::of(&root).install() } else { self.install() };
        task.depends_on = install.map(|job| job.name).into_iter().collect();
    }

    /// Why the service that the script `name` `runs` may end at once.
    fn doubt(&self, name: &str, runs: &str) -> Option<&'static str> {
        let script = runs.split_once('\n').map_or("", |(_, script)| script);
        let is_built = |word: &str| {
            let mut parts = Path::new(word.trim_start_matches("./")).iter();
            parts.next().is_some_and(|top| {
                ["dist", "build", "out", ".output"]
                    .iter()
                    .any(|it| top == *it && !self.folder.has(it))
            }) && parts.next().is_some()
        };
        let needs_build = script.contains("next start") || words(script).any(is_built);
        if name == "start" && needs_build && !has_any(script, "build tsc") {
            Some("it needs a build first")
        } else if !self.json["bin"].is_null() && !keeps_running(self.folder, script) {
            Some("this package may be a command that ends")
        } else {
            None
        }
    }

    /// A job that installs the packages, in a checkout that has none yet.
    fn install(&self) -> Option<Proposal> {
        let folder = self.folder;
        let lists = ["dependencies", "devDependencies"].map(|key| self.json[key].as_object());
        let needs_packages = lists.into_iter().flatten().any(|list| !list.is_empty())
            || !self.json["workspaces"].is_null()
            || folder.has("pnpm-workspace.yaml");
        let is_installed = ["node_modules", ".pnp.cjs"].iter().any(|it| folder.has(it));
        let job =
            || folder.task(SOURCE, "install", format!("{} install", self.manager()), Role::Install);
        (needs_packages && !is_installed && !folder.is_workspace).then(job)
    }

    /// A package of a workspace has its lock file in a folder above.
    fn manager(&self) -> &'static str {
        let root = self.folder.project.root();
        let of_root =
            self.folder.is_workspace.then(|| root.read_json(SOURCE)).flatten().unwrap_or_default();
        let declared = self.json["packageManager"].as_str().or(of_root["packageManager"].as_str());
        let declared = declared.and_then(|text| text.split('@').next());
        let dir = self.folder.path("");
        let locked = |dir: &Path| {
            let pnpm = dir.join("pnpm-workspace.yaml").exists().then_some(LOCK_FILES[0]);
            LOCK_FILES.into_iter().find(|(_, file)| dir.join(file).exists()).or(pnpm)
        };
        let repository = dir.ancestors().position(|dir| dir.join(".git").exists());
        let levels = repository.unwrap_or_else(|| Path::new(&self.folder.relative).iter().count());
        LOCK_FILES
            .into_iter()
            .find(|(manager, _)| Some(*manager) == declared)
            .or_else(|| dir.ancestors().take(levels + 1).find_map(locked))
            .map_or("npm", |(manager, _)| manager)
    }
}
