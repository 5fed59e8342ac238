//! The programs of a Go module: the one at its top, and those in `cmd`.

use super::{
    folder::Folder,
    proposal::{PortPlan, Proposal, Role},
    shell_text::{as_port, listens},
};

const SOURCE: &str = "go.mod";
const FRAMEWORKS: [&str; 3] = ["gin-gonic/gin", "labstack/echo", "gofiber/fiber"];
const SERVER_NAMES: [&str; 3] = ["api", "server", "web"];

pub fn read(folder: &Folder) -> Vec<Proposal> {
    if !folder.has(SOURCE) {
        return Vec::new();
    }
    let commands = folder.list("cmd").into_iter().map(|name| (format!("./cmd/{name}"), name));
    let dirs =
        [(".".into(), "app".into()), ("./cmd".into(), "app".into())].into_iter().chain(commands);
    let mut tasks: Vec<_> =
        dirs.filter_map(|(dir, name): (String, String)| program(folder, &dir, &name)).collect();
    if let [only] = &mut tasks[..] {
        only.name = folder.main_service(SOURCE, &only.name, "").name;
    }
    tasks.push(folder.task(SOURCE, "test", "go test ./...", Role::Job));
    tasks
}

fn program(folder: &Folder, dir: &str, name: &str) -> Option<Proposal> {
    let files =
        folder.list(dir).into_iter().filter(|it| it.ends_with(".go") && !it.ends_with("_test.go"));
    let texts = files.map(|file| folder.peek(&format!("{dir}/{file}")));
    let is_main = |text: &String| {
        text.lines().any(|it| it.trim() == "package main") && !text.contains("build ignore")
    };
    let text: String = texts.filter(is_main).collect();
    if text.is_empty() {
        return None;
    }
    let is_server = listens(&text)
        || FRAMEWORKS.iter().any(|it| text.contains(it))
        || SERVER_NAMES.contains(&name);
    let mut task = folder.task(SOURCE, name, format!("go run {dir}"), Role::Service);
    if text.contains("Getenv(\"PORT\")") && listens(&text) {
        let default = text.split('"').find_map(|it| as_port(it.trim_start_matches(':')));
        task.port = default.map_or(PortPlan::Auto, PortPlan::Usual);
    }
    task.env_file = folder.env_file();
    Some(task.unsure_unless(is_server, "it may be a command that ends"))
}
