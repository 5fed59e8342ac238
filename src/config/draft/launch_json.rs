//! `.claude/launch.json`, which lists the servers of Claude Code's preview.

use std::path::Path;

use path_clean::PathClean;
use serde_json::Value;

use super::{
    folder::Folder,
    package_json::Package,
    proposal::{PortPlan, Proposal, Replaces, Role},
    shell_text::{has_any, own_port, port_plan},
};
use crate::task::{Command, check_env};

const SOURCE: &str = ".claude/launch.json";
const ROOT_VARIABLE: &str = "${workspaceFolder}";

pub fn read(root: &Folder) -> Vec<Proposal> {
    let file =
        root.relative.is_empty().then(|| root.read_json(SOURCE)).flatten().unwrap_or_default();
    file["configurations"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|it| server(root, it))
        .collect()
}

/// `None` for an entry that only names the URL of a server that runs elsewhere.
fn server(root: &Folder, entry: &Value) -> Option<Proposal> {
    let cwd = scalar(&entry["cwd"]).unwrap_or_default().replace(ROOT_VARIABLE, ".");
    let cwd = root.path("").join(cwd).clean();
    let relative = cwd.strip_prefix(root.path("")).ok().and_then(Path::to_str);
    let folder = root.project.folder(relative.unwrap_or_default());

    let list = |key: &str| entry[key].as_array().into_iter().flatten().filter_map(scalar);
    let (runtime, script) = (scalar(&entry["runtimeExecutable"]), scalar(&entry["program"]));
    let program =
        runtime.map(|it| it.trim().to_owned()).or(script.as_ref().map(|_| "node".into()))?;
    let words = [program].into_iter().chain(list("runtimeArgs")).chain(script).chain(list("args"));
    let to_root = Vec::from_iter(Path::new(&folder.relative).iter().map(|_| "..")).join("/");
    let words =
        words.map(|it| it.replace(ROOT_VARIABLE, if to_root.is_empty() { "." } else { &to_root }));
    let command = Command::Argv(words.collect()).to_string();

    let name = scalar(&entry["name"]).unwrap_or_else(|| "app".into());
    let mut task = Proposal {
        cwd: folder.relative.clone(),
        ..root.task(SOURCE, &name, command, Role::Service)
    };
    Package::of(&folder).complete(&mut task);
    task.replaces = Replaces::OwnFolder;
    let env = entry["env"].as_object().into_iter().flatten();
    task.env = env.filter_map(|(name, value)| Some((name.clone(), scalar(value)?))).collect();
    task.env.retain(|(name, value)| check_env(name, value).is_ok());

    let in_env = scalar(&entry["env"]["PORT"]).and_then(|it| it.parse().ok());
    let listed = scalar(&entry["port"])
        .and_then(|it| it.trim().trim_end_matches(".0").parse().ok())
        .filter(|&port| port > 0);
    task.port = match (own_port(&task.runs).or(in_env), listed) {
        (Some(port), _) => PortPlan::Fixed(port),
        (None, Some(port)) if entry["autoPort"] == true => port_plan(&folder, &task.runs, port),
        (None, Some(port)) => PortPlan::Fixed(port),
        (None, None) => PortPlan::Detected,
    };
    if has_any(&task.runs, "preview storybook") {
        task.role = Role::Manual("it is no development server of the application".into());
    }
    Some(
        task.unsure_unless(
            relative.is_some() && cwd.is_dir(),
            "its cwd is no folder of this project",
        ),
    )
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
