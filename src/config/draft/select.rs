//! Decides which proposals become tasks, and which of those a bare `up` starts.

use std::collections::HashSet;

use super::{
    folder::Project,
    proposal::{PortPlan, Proposal, Replaces, Role},
    shell_text::{program, words},
    subfolders::is_part_of_application,
};
use crate::{
    error::excerpt,
    task::{Command, Name},
};

/// These limits keep a draft readable, and far inside the limits of a task file.
const MAX_TASKS: usize = 50;
const MAX_COMMAND_BYTES: usize = 2048;
/// Programs of which one folder needs only one running, whichever source starts it.
const SERVERS: [&str; 4] = ["runserver", "uvicorn", "flask", "compose"];
/// Programs that a recipe or script may call, and that no install job brings.
const TOOLS: [&str; 8] = ["air", "cargo", "docker", "docker-compose", "go", "poetry", "ruby", "uv"];

pub fn tasks(project: &Project, mut proposals: Vec<Proposal>) -> Vec<Proposal> {
    proposals.retain(|it| can_be_declared(project, it));
    let needed: HashSet<_> = proposals.iter().flat_map(|it| it.depends_on.clone()).collect();
    proposals.retain(|it| it.role != Role::Install || needed.contains(&it.name));
    keep_most_useful(project, &mut proposals);
    let has_application = proposals.iter().any(|it| it.is_started() && belongs_to_application(it));
    let mut tasks: Vec<Proposal> = Vec::new();
    for mut task in proposals {
        let is_same = |it: &&mut Proposal| {
            it.source != task.source
                && !matches!(it.role, Role::Unsure(_))
                && (&it.command, &it.cwd) == (&task.command, &task.cwd)
        };
        if let Some(earlier) = tasks.iter_mut().find(is_same) {
            earlier.depends_on.extend(task.depends_on);
            continue;
        }
        if task.is_started() {
            let starts_it = |it: &&mut Proposal| {
                it.is_started() && it.source != task.source && replaces(it, &task)
            };
            if let Some(launcher) = tasks.iter_mut().find(starts_it) {
                launcher.depends_on.extend(task.depends_on.iter().cloned());
                task.role = Role::Manual(format!("{} may start the same", launcher.name));
            } else if let Some(why) = why_not_started(project, &task, &tasks, has_application) {
                task.role = Role::Manual(why);
            }
        }
        let mut names =
            [task.name.clone()].into_iter().chain((2..).map(|n| format!("{}-{n}", task.name)));
        task.name = names
            .find(|name| {
                tasks.iter().all(|it| it.name != *name || matches!(it.role, Role::Unsure(_)))
            })
            .unwrap_or_default();
        tasks.push(task);
    }
    leave_containers_to_the_user(&mut tasks);
    settle_ports(&mut tasks);
    tasks
}

fn can_be_declared(project: &Project, task: &Proposal) -> bool {
    // A number may yet be added to the name.
    let is_valid = task.name.parse::<Name>().is_ok()
        && format!("{}-00", task.name).parse::<Name>().is_ok()
        && task.command.len() <= MAX_COMMAND_BYTES
        && Command::Shell(task.command.clone()).check().is_ok();
    if !is_valid {
        let (name, source) = (excerpt(&task.name, 40), &task.source);
        project.warn(format!(
            "{name:?} of {source} is left out: its name or command is empty, too long or not text"
        ));
    }
    is_valid
}

/// Past the limit, services and what they need stay before all else.
fn keep_most_useful(project: &Project, tasks: &mut Vec<Proposal>) {
    if tasks.len() <= MAX_TASKS {
        return;
    }
    project.warn(format!("only {MAX_TASKS} tasks are drafted"));
    let is_useful = |it: &Proposal| matches!(it.role, Role::Service | Role::Install);
    let mut room = MAX_TASKS.saturating_sub(tasks.iter().filter(|it| is_useful(it)).count());
    tasks.retain(|it| is_useful(it) || room.checked_sub(1).map(|left| room = left).is_some());
    tasks.truncate(MAX_TASKS);
}

fn why_not_started(
    project: &Project,
    task: &Proposal,
    earlier: &[Proposal],
    has_application: bool,
) -> Option<String> {
    let has_same_port = |it: &&Proposal| {
        it.is_started() && matches!(it.port, PortPlan::Fixed(_)) && it.port == task.port
    };
    if let Some(other) = earlier.iter().find(has_same_port) {
        return Some(format!("{} has the same port", other.name));
    }
    if has_application && !belongs_to_application(task) {
        return Some("it may be no part of the application".into());
    }
    let tools = words(&task.runs).filter(|word| TOOLS.contains(word));
    let mut programs = program(&task.command).into_iter().chain(tools);
    let missing = programs.find(|it| !project.folder(&task.cwd).can_run(it))?;
    project.warn(format!("{} has autostart = false, since {missing} is not installed", task.name));
    Some(format!("{missing} was not installed"))
}

fn belongs_to_application(task: &Proposal) -> bool {
    let is_listed_at_root = !task.source.starts_with(&format!("{}/", task.cwd));
    is_listed_at_root || task.is_workspace || is_part_of_application(&task.cwd)
}

/// Whether `task` would start a server that `launcher` starts already.
fn replaces(launcher: &Proposal, task: &Proposal) -> bool {
    let is_in_same_folder = launcher.cwd == task.cwd;
    let is_in_folder = |word: &str| {
        let path = word.rsplit('=').next().unwrap_or(word).trim_start_matches("./");
        path.strip_prefix(&task.cwd)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '.']))
    };
    let runs_too = |server: &&str| {
        [launcher, task].iter().all(|it| words(&it.runs).any(|word| word.ends_with(server)))
    };
    let is_named = match is_in_same_folder {
        true => SERVERS.iter().any(runs_too) || launcher.runs.contains(&task.command),
        false => !task.cwd.is_empty() && words(&launcher.runs).any(is_in_folder),
    };
    is_named
        || (launcher.runs_workspaces && task.is_workspace)
        || match launcher.replaces {
            Replaces::Nothing => false,
            Replaces::OwnFolder => is_in_same_folder && !task.source.contains("compose.y"),
            Replaces::Everything => launcher.cwd.is_empty() || is_in_same_folder,
        }
}

/// A compose file that builds the application would run it a second time, on the same ports.
fn leave_containers_to_the_user(tasks: &mut [Proposal]) {
    if tasks.iter().filter(|it| it.is_started()).count() > 1 {
        for task in tasks.iter_mut().filter(|it| it.is_started() && it.builds_application) {
            task.role = Role::Manual("it builds and runs the application in containers".into());
        }
    }
}

/// A server with no other beside it can have any port, which lets worktrees run side by side.
fn settle_ports(tasks: &mut [Proposal]) {
    let is_alone = tasks.iter().filter(|it| it.is_started()).count() < 2;
    let fixed = |it: &Proposal| if let PortPlan::Fixed(port) = it.port { Some(port) } else { None };
    let mut taken: HashSet<_> = tasks.iter().filter_map(fixed).collect();
    for task in tasks {
        if let PortPlan::Usual(port) = task.port
            && (is_alone || !task.is_started() || !taken.insert(port))
        {
            task.port = PortPlan::Auto;
        }
    }
}
