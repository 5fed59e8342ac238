//! A project's `tasks.toml`.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use indexmap::{IndexMap, IndexSet};
use path_clean::PathClean;
use serde_json::{Value, json};

use super::{
    dependencies,
    document::{self, Node, Parsed},
    expand_tilde, groups,
    keys::{self, Keys, Setting},
    task_keys::TASK_KEYS,
    template, text,
    values::{Env, Text, add_env_files},
};
use crate::{
    error::Result,
    task::{Command, EnvValue, Kind, Name, Spec, check_env},
};

/// The file that declares a project's tasks.
pub const TASK_FILE: &str = "tasks.toml";

const MAX_TASKS: usize = 1000;
/// Every task gets its own copy of `[env]`, so a small file could otherwise fill the memory.
const MAX_ENV_BYTES: usize = 32 * 1024 * 1024;

/// The validated definitions of a task file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TaskFile {
    /// The tasks in file order. Every dependency is among them, and there is no cycle.
    pub tasks: IndexMap<Name, Spec>,
    /// The tasks that each group stands for. No task's `depends_on` names a group.
    pub groups: IndexMap<Name, Vec<Name>>,
    /// The file's `[env]`, which is also part of each task's.
    pub env: BTreeMap<String, EnvValue>,
}

impl TaskFile {
    /// The text at `path`, or `None` if there is no such file.
    pub fn read_text(path: &Path) -> Result<Option<String>> {
        text::read(path)
    }

    /// Parses `text`, which came from the absolute `path`. Touches no file.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        document::parse(text, path, |root| {
            let Sections { shared, mut tasks } = sections().read(root, Sections::default())?;
            let locate = |error: dependencies::DependencyError| {
                let task = task_node(root, error.task);
                let list = keys::find(task, "depends_on").unwrap_or(task);
                let names_it = |item: &Node| item.scalar().as_deref() == Some(error.on.as_str());
                list.items().find(names_it).unwrap_or(list).error(error.message)
            };
            dependencies::check(&tasks).map_err(locate)?;
            let groups = groups::extract(&mut tasks);
            if !groups.is_empty() {
                // A task that depends on a group now depends on its members, whose hosts count.
                dependencies::check(&tasks).map_err(locate)?;
            }
            let mut env_bytes = 0;
            for (name, spec) in &mut tasks {
                let refuse = |message| task_node(root, name).key_error(message);
                inherit(spec, &shared).map_err(|error| refuse(error.message))?;
                if shared.mask_secrets.is_some()
                    && keys::find(task_node(root, name), "mask_secrets").is_none()
                {
                    spec.mask_secrets = shared.mask_secrets;
                }
                resolve_paths(spec, folder);
                env_bytes += spec.env.iter().map(bytes_in_memory).sum::<usize>();
                env_bytes += spec.env_file.iter().map(|it| it.as_os_str().len()).sum::<usize>();
                if env_bytes > MAX_ENV_BYTES {
                    let cure = "move [env] into an env_file";
                    return Err(refuse(format!("the tasks' variables pass 32 MiB in all; {cure}")));
                }
            }
            Ok(Self { tasks, groups, env: shared.env })
        })
    }

    /// All that `spec` depends on, directly or not.
    pub fn upstream(&self, spec: &Spec) -> Vec<Name> {
        let mut names: IndexSet<&Name> = spec.depends_on.iter().collect();
        let mut next = 0;
        while let Some(&name) = names.get_index(next) {
            names.extend(self.tasks.get(name).into_iter().flat_map(|spec| &spec.depends_on));
            next += 1;
        }
        names.into_iter().cloned().collect()
    }
}

/// The JSON Schema of a task file, for editors.
pub fn json_schema() -> Value {
    let mut schema = sections().schema();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "taskward task file".into();
    schema
}

#[derive(Default)]
struct Sections {
    /// What the top of the file says of every task.
    shared: Spec,
    tasks: IndexMap<Name, Spec>,
}

fn sections() -> Keys<Sections> {
    Keys::<Sections>::new()
        .key("env", "Variables for every task.", |file, Env(env)| file.shared.env = env)
        .key("env_file", "Files of NAME=value lines, for every task.", |file, entries| {
            add_env_files(&mut file.shared, entries)
        })
        .key("mask_secrets", "The default of mask_secrets for every task.", |file, masks: bool| {
            file.shared.mask_secrets = Some(masks).filter(|_| !masks)
        })
        .key("tasks", "The project's tasks, by name.", |file, tasks| file.tasks = tasks)
        .key("$schema", "Where an editor finds this schema.", |_, Text(_)| ())
}

impl Setting for IndexMap<Name, Spec> {
    fn read(node: Node) -> Parsed<Self> {
        let not_a_table = |_| node.error("tasks must be a table; declare each as [tasks.NAME]");
        let entries = node.entries().map_err(not_a_table)?;
        if let Some(extra) = entries.get(MAX_TASKS) {
            return Err(extra.key_error("a file may declare 1,000 tasks at most; split it up"));
        }
        let named = |entry: Node| {
            let name = entry.key.parse::<Name>().map_err(|error| entry.key_error(error.message))?;
            Ok((name, read_task(entry)?))
        };
        entries.into_iter().map(named).collect()
    }

    fn schema() -> Value {
        let mut table = TASK_KEYS.schema();
        table["anyOf"] = json!([{ "required": ["command"] }, { "required": ["depends_on"] }]);
        json!({ "type": "object", "additionalProperties": { "anyOf": [table, Command::schema()] } })
    }
}

fn read_task(node: Node) -> Parsed<Spec> {
    if !node.is_table() {
        return Ok(Spec { command: Command::read(node)?, ..Spec::default() });
    }
    let mut spec = TASK_KEYS.read(node, Spec::default())?;
    if groups::is_group(&spec) {
        groups::check(node, &spec)?;
    }
    if let Some(once) = keys::find(node, "once").filter(|_| spec.once && spec.kind != Kind::Job) {
        return Err(once.key_error("once is for a job; add kind = \"job\", or remove it"));
    }
    if let Some(queue) = keys::find(node, "queue").filter(|_| spec.kind != Kind::Job) {
        return Err(queue.key_error(
            "a service would never free its slot; add kind = \"job\", or remove queue",
        ));
    }
    if spec.kind == Kind::Job && keys::find(node, "autostart").is_none() {
        spec.autostart = false;
    }
    let mut seen = HashSet::new();
    spec.depends_on.retain(|name| seen.insert(name.clone()));
    Ok(spec)
}

/// Where the task `name` is declared.
fn task_node<'a>(root: Node<'a>, name: &Name) -> Node<'a> {
    let entries = keys::find(root, "tasks").and_then(|tasks| tasks.entries().ok());
    entries.into_iter().flatten().find(|entry| entry.key == name.as_str()).unwrap_or(root)
}

fn resolve_paths(spec: &mut Spec, folder: &Path) {
    if spec.host.is_none() {
        spec.cwd = absolute(&spec.cwd, folder);
    }
    for path in spec.env_file.iter_mut().chain(&mut spec.optional_env_files) {
        *path = absolute(path, folder);
    }
}

fn absolute(path: &Path, folder: &Path) -> PathBuf {
    folder.join(expand_tilde(path)).clean()
}

/// Adds the file's env files and `[env]` to a task's own, which take precedence.
fn inherit(spec: &mut Spec, shared: &Spec) -> Result<()> {
    spec.env_file.splice(..0, shared.env_file.iter().cloned());
    spec.optional_env_files.extend(shared.optional_env_files.iter().cloned());
    let own = &mut spec.env;
    for (name, below) in &shared.env {
        let value = match own.remove(name) {
            Some(above) => {
                let value = template::splice(above, name, below);
                check_env(name, template::source(&value))?;
                value
            }
            None => below.clone(),
        };
        own.insert(name.clone(), value);
    }
    Ok(())
}

fn bytes_in_memory((name, value): (&String, &EnvValue)) -> usize {
    size_of::<(String, EnvValue)>() + name.len() + template::source(value).len()
}
