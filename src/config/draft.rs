//! Drafts a task file from what a project already says about how it runs.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::text;
use crate::{
    error::excerpt,
    task::{Command, Name},
};

/// A commented task file.
#[derive(Debug, Clone)]
pub struct Draft {
    /// Always a valid task file.
    pub text: String,
    /// The names of the files that its tasks came from.
    pub sources: Vec<String>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

const HEADER: &str = "\
# The tasks of this project. `taskward up` starts the services, `taskward ensure NAME` starts
# one task, and `taskward validate` checks this file. `taskward schema` describes every key.
";

const EXAMPLE: &str = r#"
# A service with the most useful keys:
#
# [tasks.example]
# command = "npm run dev -- --port $PORT"
# cwd = "frontend"          # relative to this file
# port = "auto"             # a free port, exported as PORT
# ready_http = "/health"    # ready once this answers
# depends_on = ["db"]       # started first; its port arrives as TASK_DB_PORT
# env_file = ".env"
# restart = "on_failure"
"#;

/// These limits keep a draft readable, and far inside the limits of a task file.
const MAX_TASKS: usize = 50;
const MAX_COMMAND_BYTES: usize = 2048;
const MAX_WARNINGS: usize = 10;

/// Drafts the task file for the project in `dir`.
pub fn draft(dir: &Path) -> Draft {
    let mut drafter = Drafter { dir, tasks: IndexMap::new(), warnings: IndexSet::new() };
    drafter.procfile();
    // A Procfile lists all that should run; the other files would start the same servers again.
    let procfile_tasks = drafter.tasks.len();
    drafter.compose();
    drafter.package_json();
    drafter.django();
    drafter.cargo();

    let warnings = drafter.warnings.into_iter().take(MAX_WARNINGS).collect();
    let mut draft = Draft { text: HEADER.to_owned(), sources: Vec::new(), warnings };
    for (index, (name, task)) in drafter.tasks.iter().enumerate() {
        if draft.sources.last().is_none_or(|last| last != task.source) {
            draft.sources.push(task.source.to_owned());
            draft.text += &format!("\n# From {}", task.source);
        }
        let key = toml_edit::Key::new(name.as_str());
        let command = toml_edit::Value::from(&task.command);
        draft.text += &format!("\n[tasks.{key}]\ncommand = {command}\n");
        draft.text.extend(task.lines.iter().map(|line| format!("{line}\n")));
        if procfile_tasks > 0
            && index >= procfile_tasks
            && !task.lines.contains(&JOB)
            && !task.lines.contains(&NO_AUTOSTART)
        {
            draft.text += &format!("{NO_AUTOSTART}\n");
        }
    }
    draft.text += EXAMPLE;
    draft
}

const JOB: &str = "kind = \"job\"";
const AUTO_PORT: &str =
    "port = \"auto\"  # a free port, exported as PORT; the command has to use it";
const RUN_FIRST_HINT: &str = "# To run it before a service, name it in that one's depends_on.";
const NO_AUTOSTART: &str = "autostart = false  # not part of a bare `taskward up`";
const DOT_ENV: &str = "env_file = \".env\"";

struct Drafter<'a> {
    dir: &'a Path,
    tasks: IndexMap<Name, DraftTask>,
    warnings: IndexSet<String>,
}

struct DraftTask {
    source: &'static str,
    command: String,
    /// The other lines of its table.
    lines: Vec<&'static str>,
}

impl Drafter<'_> {
    fn procfile(&mut self) {
        let Some(source) = self.first_of(&["Procfile.dev", "Procfile"]) else { return };
        // Text copied from a web page has no-break spaces, at which no shell splits words.
        let text = text::with_unix_line_ends(&self.read(source).unwrap_or_default())
            .replace('\u{a0}', " ");
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let is_plain =
                |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
            let entry = line.split_once(':').map(|(name, command)| (name.trim_end(), command));
            let Some((name, command)) = entry.filter(|(name, _)| is_plain(name)) else {
                self.warnings
                    .insert(format!("{source}:{number} is left out: it is not NAME: COMMAND"));
                continue;
            };
            let uses_port =
                name == "web" || command.contains("$PORT") || command.contains("${PORT");
            // A command that names its own port would ignore the one that is picked for it.
            let has_own_port = !command.contains("PORT")
                && command
                    .split([' ', '=', ':'])
                    .any(|word| word.parse::<u16>().is_ok_and(|n| n >= 1024));
            let mut lines = if name == "release" { vec![JOB, RUN_FIRST_HINT] } else { Vec::new() };
            if uses_port && !has_own_port {
                lines.push(AUTO_PORT);
            }
            if self.has(".env") {
                lines.push(DOT_ENV);
            }
            self.add(source, name, command.trim(), lines);
        }
    }

    fn compose(&mut self) {
        let names = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
        if let Some(source) = self.first_of(&names) {
            let stop = "stop_command = \"docker compose stop\"  # signals do not reach containers";
            self.add(source, "compose", "docker compose up", vec![stop, "stop_timeout = \"30s\""]);
        }
    }

    fn package_json(&mut self) {
        const SERVERS: [&str; 4] = ["dev", "develop", "serve", "start"];
        const JOBS: [&str; 6] = ["build", "test", "lint", "check", "typecheck", "migrate"];
        let Some(text) = self.read("package.json") else { return };
        let package: Value = serde_json::from_str(&text).unwrap_or_else(|cause| {
            self.warnings
                .insert(format!("package.json is left out: it is not valid JSON ({cause})"));
            Value::Null
        });
        let Some(scripts) = package["scripts"].as_object() else { return };
        let manager = self.package_manager(&package);
        let main = SERVERS.into_iter().find(|name| scripts.contains_key(*name));
        for name in scripts.keys() {
            let has_part = |words: &[&str]| name.split(':').any(|part| words.contains(&part));
            let lines = match name.as_str() {
                name if Some(name) == main => vec![],
                name if JOBS.contains(&name) => vec![JOB],
                _ if has_part(&["dev", "watch", "storybook"]) && !has_part(&JOBS) => {
                    vec![NO_AUTOSTART]
                }
                _ => continue,
            };
            let command = Command::Argv(vec![manager.to_owned(), "run".to_owned(), name.clone()]);
            self.add("package.json", name, &command.to_string(), lines);
        }
    }

    /// A package of a workspace has its lock file in a folder above.
    fn package_manager(&self, package: &Value) -> &'static str {
        const LOCK_FILES: [(&str, &str); 5] = [
            ("pnpm", "pnpm-lock.yaml"),
            ("yarn", "yarn.lock"),
            ("bun", "bun.lock"),
            ("bun", "bun.lockb"),
            ("npm", "package-lock.json"),
        ];
        let declared = package["packageManager"].as_str().and_then(|text| text.split('@').next());
        let locked = |dir: &Path| LOCK_FILES.into_iter().find(|(_, file)| dir.join(file).exists());
        let repository = self.dir.ancestors().position(|dir| dir.join(".git").exists());
        LOCK_FILES
            .into_iter()
            .find(|(manager, _)| Some(*manager) == declared)
            .or_else(|| self.dir.ancestors().take(repository.unwrap_or(0) + 1).find_map(locked))
            .map_or("npm", |(manager, _)| manager)
    }

    fn django(&mut self) {
        if !self.has("manage.py") {
            return;
        }
        let python = match self.first_of(&["uv.lock", "poetry.lock", "Pipfile"]) {
            Some("uv.lock") => "uv run python",
            Some("poetry.lock") => "poetry run python",
            Some(_) => "pipenv run python",
            None => "python3",
        };
        let manage = |arguments| format!("{python} manage.py {arguments}");
        self.add("manage.py", "django", &manage("runserver $PORT"), vec![AUTO_PORT]);
        self.add("manage.py", "migrate", &manage("migrate"), vec![JOB, RUN_FIRST_HINT]);
    }

    fn cargo(&mut self) {
        if !self.has("Cargo.toml") {
            return;
        }
        if self.has("src/main.rs") {
            self.add("Cargo.toml", "app", "cargo run", vec![]);
        }
        self.add("Cargo.toml", "test", "cargo test", vec![JOB]);
    }

    /// Adds a task, numbering its name if that is taken, unless it could not be declared.
    fn add(&mut self, source: &'static str, name: &str, command: &str, lines: Vec<&'static str>) {
        if self.tasks.values().any(|task| task.source != source && task.command == command) {
            return;
        }
        if self.tasks.len() == MAX_TASKS {
            self.warnings.insert(format!("only the first {MAX_TASKS} tasks are drafted"));
            return;
        }
        let is_valid = command.len() <= MAX_COMMAND_BYTES
            && Command::Shell(command.to_owned()).check().is_ok();
        let mut names =
            std::iter::once(name.to_owned()).chain((2..).map(|n| format!("{name}-{n}")));
        let free = names.find(|name| !self.tasks.contains_key(name.as_str()));
        if let Some(name) = free.and_then(|name| name.parse().ok()).filter(|_| is_valid) {
            self.tasks.insert(name, DraftTask { source, command: command.to_owned(), lines });
        } else {
            let name = excerpt(name, 40);
            self.warnings.insert(format!("{name:?} of {source} is left out: its name or command is empty, too long or not text"));
        }
    }

    fn has(&self, file: &str) -> bool {
        self.dir.join(file).is_file()
    }

    fn first_of(&self, files: &[&'static str]) -> Option<&'static str> {
        files.iter().copied().find(|file| self.has(file))
    }

    fn read(&mut self, file: &str) -> Option<String> {
        text::read(&self.dir.join(file)).unwrap_or_else(|error| {
            self.warnings.insert(format!("{file} is left out: {error}"));
            None
        })
    }
}
