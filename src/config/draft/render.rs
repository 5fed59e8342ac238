//! Writes the draft's text.

use indexmap::IndexSet;
use toml_edit::{Array, InlineTable, Key, Value};

use super::proposal::{PortPlan, Proposal, Role};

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

/// The text, and the sources of the tasks that it declares.
pub fn file(tasks: &[Proposal]) -> (String, Vec<String>) {
    let (mut text, mut sources, mut last_source) = (HEADER.to_owned(), IndexSet::new(), "");
    for task in tasks {
        text += "\n";
        if task.source != last_source {
            text += &format!("# From {}\n", task.source);
            last_source = &task.source;
        }
        let lines = table(task, tasks).join("\n");
        match task.role {
            Role::Unsure(why) => {
                text += &format!("# Not declared, since {why}:\n");
                text.extend(lines.lines().map(|line| format!("# {line}\n")));
            }
            _ => {
                text += &format!("{lines}\n");
                sources.insert(task.source.clone());
            }
        }
    }
    (text + EXAMPLE, sources.into_iter().collect())
}

fn table(task: &Proposal, all: &[Proposal]) -> Vec<String> {
    let pair = |key: &str, value: &str| format!("{key} = {}", Value::from(value));
    let mut lines =
        vec![format!("[tasks.{}]", Key::new(&task.name)), pair("command", &task.command)];
    lines.extend((!task.cwd.is_empty()).then(|| pair("cwd", &task.cwd)));
    lines.extend(matches!(task.role, Role::Job | Role::Install).then(|| pair("kind", "job")));
    let mut env = InlineTable::from_iter(
        task.env.iter().map(|(name, value)| (name.as_str(), value.as_str())),
    );
    match task.port {
        PortPlan::Detected => {}
        PortPlan::Auto => lines.push(pair("port", "auto") + "  # a free port, exported as PORT"),
        PortPlan::Fixed(port) => lines.push(format!("port = {port}")),
        PortPlan::Usual(port) => lines.push(format!(
            "port = {port}  # where the other services may expect it; \"auto\" picks a free one"
        )),
        PortPlan::FromEnvFile => lines.push(pair("port", "${PORT:-auto}")),
        PortPlan::Offered(port) => drop(env.get_or_insert("PORT", format!("${{PORT:-{port}}}"))),
    }
    lines.extend((!env.is_empty()).then(|| format!("env = {env}")));
    // An env file is seldom committed, so another checkout may lack it.
    lines.extend(
        task.env_file
            .iter()
            .map(|it| format!("env_file = {{ {}, required = false }}", pair("path", it))),
    );
    let installs =
        all.iter().filter(|it| it.role == Role::Install && task.depends_on.contains(&it.name));
    let installs = Array::from_iter(installs.map(|it| it.name.as_str()));
    lines.extend((!installs.is_empty()).then(|| format!("depends_on = {installs}")));
    lines.extend(task.lines.iter().map(|line| line.to_string()));
    match &task.role {
        Role::Manual(why) => lines.push(format!("autostart = false  # {why}")),
        Role::Install => {
            lines.push("once = true  # as a dependency, it runs until it has completed once".into())
        }
        _ => {}
    }
    lines
}
