//! A compose file, which becomes one task.

use super::{
    folder::Folder,
    proposal::{Proposal, Role},
};

const FILES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const STOP: [&str; 2] = [
    "stop_command = \"docker compose stop\"  # signals do not reach containers",
    "stop_timeout = \"30s\"",
];

pub fn read(folder: &Folder) -> Vec<Proposal> {
    let task = |source| Proposal {
        builds_application: folder
            .peek(source)
            .lines()
            .any(|it| it.trim_start().starts_with("build:")),
        lines: STOP.into(),
        ..folder.task(source, "compose", "docker compose up", Role::Service)
    };
    folder.first_of(&FILES).map(task).into_iter().collect()
}
