//! `Cargo.toml`.

use super::{
    folder::Folder,
    proposal::{Proposal, Role},
    shell_text::listens,
};

const SOURCE: &str = "Cargo.toml";
const FRAMEWORKS: [&str; 7] = ["actix-web", "axum", "poem", "rocket", "salvo", "tonic", "warp"];

pub fn read(folder: &Folder) -> Vec<Proposal> {
    let Some(manifest) = folder.read(SOURCE) else { return Vec::new() };
    let mut tasks = Vec::new();
    if folder.has("src/main.rs") {
        let main = folder.peek("src/main.rs");
        let has = |name: &str| {
            manifest.lines().any(|line| line.split([' ', '=', '.']).next() == Some(name))
        };
        // A program with subcommands may have a server, but a bare run does not start it.
        let is_server = listens(&main) || (FRAMEWORKS.into_iter().any(has) && !has("clap"));
        let has_one_program = !folder.has("src/bin") || has("default-run");
        let task = folder.main_service(SOURCE, "app", "cargo run");
        let task = task.unsure_unless(has_one_program, "the package has several programs");
        tasks.push(task.unsure_unless(is_server, "it may be a command that ends"));
    }
    if folder.relative.is_empty() || !folder.project.root().has(SOURCE) {
        tasks.push(folder.task(SOURCE, "test", "cargo test", Role::Job));
    }
    tasks
}
