//! `Procfile.dev`, or else `Procfile`.

use super::{
    folder::Folder,
    package_json,
    proposal::{PortPlan, Proposal, RUN_FIRST, Replaces, Role},
    shell_text::port_plan,
};

/// The `PORT` that foreman gives its first process.
const FOREMAN_PORT: u16 = 5000;

pub fn read(folder: &Folder) -> Vec<Proposal> {
    let Some(source) = folder.first_of(&["Procfile.dev", "Procfile"]) else { return Vec::new() };
    let (text, env_file) = (folder.read(source).unwrap_or_default(), folder.env_file());
    let sets_port =
        folder.peek(".env").lines().any(|it| it.trim_start_matches("export ").starts_with("PORT="));
    let package = package_json::Package::of(folder);
    let mut tasks = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        let entry = line.split_once(':').map(|(name, command)| (name.trim_end(), command.trim()));
        let Some((name, command)) = entry.filter(|(name, _)| is_plain(name)) else {
            folder.leave_out(&format!("{source}:{number}"), "it is not NAME: COMMAND");
            continue;
        };
        let mut task = Proposal {
            env_file: env_file.clone(),
            ..folder.task(source, name, command, Role::Service)
        };
        package.complete(&mut task);
        task.replaces = Replaces::Everything;
        task.port = match port_plan(folder, &task.runs, FOREMAN_PORT) {
            PortPlan::Auto if name == "web" && sets_port => PortPlan::FromEnvFile,
            plan if name == "web" => plan,
            // Any other process may as well be a client, or need no port.
            PortPlan::Auto if command.contains("PORT") => PortPlan::Auto,
            _ => PortPlan::Detected,
        };
        if name == "release" {
            (task.role, task.lines) = (Role::Job, vec![RUN_FIRST]);
        }
        tasks.push(task);
    }
    tasks
}
