//! Rails, and the `bin/dev` script that other projects have taken over from it.

use super::{
    folder::Folder,
    proposal::{PortPlan, Proposal, RUN_FIRST, Replaces, Role},
    shell_text::{keeps_running, own_port},
};

const RAILS_PORT: u16 = 3000;

pub fn read(folder: &Folder) -> Vec<Proposal> {
    let is_rails = folder.has("bin/rails") && folder.has("config.ru");
    let script = folder.first_of(&["bin/dev"]).and_then(|file| folder.read(file));
    let mut tasks = Vec::new();
    match script {
        // The script would run that file, whose lines are tasks of their own.
        _ if folder.has("Procfile.dev") => {}
        Some(script) => {
            let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
            let runs = Vec::from_iter(lines).join("\n");
            let port = match own_port(&runs.replace(',', " ")) {
                Some(port) => PortPlan::Fixed(port),
                None if is_rails && runs.contains("bin/rails") => PortPlan::Usual(RAILS_PORT),
                None => PortPlan::Detected,
            };
            let is_server = keeps_running(folder, &runs.replace(',', " "));
            let task = Proposal {
                runs,
                port,
                replaces: Replaces::OwnFolder,
                ..folder.main_service("bin/dev", "web", "bin/dev")
            };
            tasks.push(task.unsure_unless(is_server, "it may not start a server"));
        }
        None if is_rails => {
            let task = folder.main_service("bin/rails", "web", "bin/rails server -p $PORT");
            tasks.push(Proposal { port: PortPlan::Usual(RAILS_PORT), ..task });
        }
        None => {}
    }
    if is_rails && folder.has("config/database.yml") {
        let task = folder.task("bin/rails", "migrate", "bin/rails db:prepare", Role::Job);
        tasks.push(Proposal { lines: vec![RUN_FIRST], ..task });
    }
    if is_rails && folder.has("test") {
        tasks.push(folder.task("bin/rails", "test", "bin/rails test", Role::Job));
    }
    tasks
}
