//! `taskward doctor`: what is where, what is wrong, and how to mend it. It changes nothing.

use std::{
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use console::style;
use serde_json::json;

use super::{
    console::{Console, Exit, say},
    render::table,
    setup::{base_dirs, program, program_on_path},
};
use crate::{
    setup::{self, Status, is_same_program},
    supervisor::{Finding, Level, Options, examine},
    text::count,
};

pub async fn run(options: Options, console: &Console) -> Exit {
    let (own, project) = examine(options).await;
    let findings: Vec<_> =
        version().into_iter().chain(own).chain(project.into_iter().flat_map(clients)).collect();
    let tally = |level| findings.iter().filter(|finding| finding.level == level).count();
    let (problems, warnings) = (tally(Level::Problem), tally(Level::Warning));
    console.show(&json!({ "findings": findings }), |_| {
        table(findings.iter().flat_map(rows).collect());
        let problems = count(problems, "problem", "problems");
        say(format_args!("\n{problems}, {}", count(warnings, "warning", "warnings")));
    });
    if problems == 0 { Exit::Success } else { Exit::Failed }
}

fn rows(finding: &Finding) -> impl Iterator<Item = Vec<String>> {
    let level = match finding.level {
        Level::Ok => style("ok").green(),
        Level::Warning => style("warning").yellow(),
        Level::Problem => style("problem").red().bold(),
    };
    let message = finding.message.replace(char::is_control, " ");
    let fix = finding
        .fix
        .as_ref()
        .map(|fix| vec![String::new(), String::new(), format!("{} {fix}", style("fix:").bold())]);
    [vec![level.to_string(), finding.topic.into(), message]].into_iter().chain(fix)
}

fn version() -> Vec<Finding> {
    let own = match program() {
        Ok(own) => own,
        Err(error) => return vec![Finding::refusal("program", &error)],
    };
    let (version, system) = (env!("CARGO_PKG_VERSION"), env::consts::OS);
    let this = format!("taskward {version} for {system} {}, {}", env::consts::ARCH, own.display());
    let other =
        program_on_path().filter(|found| !is_script(found) && !is_same_program(found, &own));
    let other = other.map(|found| {
        let message = format!("the taskward on PATH is another one, {}", found.display());
        Finding::warning("program", message, "remove one of the two, or reorder PATH")
    });
    [Finding::ok("program", this)].into_iter().chain(other).collect()
}

/// A script, such as the launcher of the npm package, does not show which binary it runs.
fn is_script(program: &Path) -> bool {
    let mut start = [0; 2];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

fn clients(project: PathBuf) -> Vec<Finding> {
    match base_dirs(project).map(|base_dirs| setup::inspect(&base_dirs)) {
        Ok(found) if found.is_empty() => {
            vec![Finding::ok("clients", "none; `taskward setup` finds and registers them")]
        }
        Ok(found) => found.iter().map(registration).collect(),
        Err(error) => vec![Finding::refusal("clients", &error)],
    }
}

fn registration(found: &setup::Finding) -> Finding {
    let entry = format!("{}: {} in {}", found.client, found.part, found.path.display());
    let runs = |program: &Path, fault| format!("{entry}, naming {}, {fault}", program.display());
    let fix = format!("run `{}`", found.setup_command());
    match &found.status {
        Status::Registered(other) if program().is_ok_and(|own| !is_same_program(other, &own)) => {
            Finding::warning("clients", runs(other, "which is not this taskward"), fix)
        }
        Status::Registered(_) => Finding::ok("clients", &entry),
        Status::ProgramMissing(other) => {
            Finding::problem("clients", runs(other, "which is gone or not executable"), fix)
        }
        Status::ProgramNotAbsolute(other) => {
            Finding::warning("clients", runs(other, "which a desktop's PATH may lack"), fix)
        }
        Status::Unparsable(error) => Finding::refusal("clients", error),
    }
}
