//! `taskward logs`, and the following of output that `up` and `attach` share with it.

mod entries;
mod follow;
mod printer;

pub use follow::print_all;
use indexmap::IndexSet;
pub use printer::Printer;

use super::{
    console::{Exit, say, show_hint},
    tasks::Session,
};
use crate::{
    api::{Batch, List, Logs, OutputForm, ReadOutput, Task},
    error::Result,
    supervisor::Subscription,
    task::State,
};

#[derive(clap::Args)]
#[command(
    mut_arg("tail", |arg| arg.help("Number of lines for each task (default 50)")),
    mut_arg("max_bytes", |arg| arg.help("Most bytes for each task, up to 32768 (default: no limit)")),
    mut_arg("merged", |arg| arg.help("With --json: one output, instead of stdout and stderr"))
)]
pub struct Arguments {
    /// Task names (default: all of the project's)
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Go on, across restarts, until the tasks have ended
    #[arg(long, short, conflicts_with_all = ["previous", "run"])]
    follow: bool,
    #[command(flatten)]
    request: Logs,
}

pub async fn run(arguments: Arguments, session: Session<'_>) -> Result<Exit> {
    let Arguments { mut names, follow, request } = arguments;
    let is_whole_project = names.is_empty();
    if is_whole_project {
        names = started_tasks(&session, &request).await?;
    } else {
        names = session.supervisor.without_groups(&session.caller, &request.place, &names)?;
    }
    if names.is_empty() {
        show_hint(Some("No task here has output to show; `taskward up` starts the declared ones."));
        return Ok(Exit::Success);
    }
    if session.console.wants_json && !follow {
        for name in names {
            let page = session.perform(Logs { name, ..request.clone() }).await?;
            say(serde_json::to_string(&page).unwrap_or_default());
        }
        return Ok(Exit::Success);
    }

    let names: IndexSet<_> = names.into_iter().collect();
    let labels = (is_whole_project || names.len() > 1).then(|| names.clone());
    let printer = || Printer::new(session.console, labels, request.timestamps);
    let read = |name| ReadOutput {
        logs: Logs { name, ..request.clone() },
        form: line_form(),
        ..ReadOutput::default()
    };
    let Session { supervisor, caller, .. } = &session;
    if follow {
        let subscriptions =
            names.into_iter().map(|name| Subscription { read: read(name), known: None });
        let new_tasks = is_whole_project.then(|| read(String::new()));
        print_all(supervisor.follow(caller, subscriptions.collect(), new_tasks).await?, printer())
            .await?;
    } else {
        let mut batches = Vec::new();
        for name in names {
            batches.push(Batch {
                states: Vec::new(),
                ..supervisor.read_output(caller, read(name)).await?
            });
        }
        printer().print(entries::entries(batches));
    }
    Ok(Exit::Success)
}

/// Lines in colour, if standard output takes that.
pub fn line_form() -> OutputForm {
    if console::colors_enabled() { OutputForm::Coloured } else { OutputForm::Plain }
}

/// The names of the project's own tasks that have the run which `request` asks for.
async fn started_tasks(session: &Session<'_>, request: &Logs) -> Result<Vec<String>> {
    let listing = session.perform(List { place: request.place.clone(), ..List::default() }).await?;
    let is_own =
        |task: &Task| task.project.is_none() || task.host.is_some() || request.place.cwd.is_some();
    // This version cannot read the output of a task in the state `unknown`.
    let least = request.run.unwrap_or(1 + u32::from(request.previous));
    let has_run = |task: &Task| task.run >= Some(least) && task.state != State::Unknown;
    let started = listing.tasks.into_iter().filter(|task| is_own(task) && has_run(task));
    Ok(started.map(|task| task.name).collect())
}
