//! `taskward logs`, and the following of output that `up` and `attach` share with it.
//!
//! ```text
//! source    one task's pages and changes, from its files or through the operations
//! feed      those as entries: lines, an unfinished line, news of its state
//! follow    many feeds at once, until all of their tasks have ended
//! printer   entries as text or JSON
//! ```

mod feed;
mod follow;
mod printer;
mod source;

pub use feed::Feed;
pub use follow::{Following, Scope};
use printer::Printer;

use super::{
    console::{Exit, say, show_hint},
    tasks::Session,
};
use crate::{
    error::Result,
    supervisor::{List, Logs, Task},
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
    #[arg(long, short, conflicts_with = "previous")]
    follow: bool,
    #[command(flatten)]
    request: Logs,
}

pub async fn run(arguments: Arguments, session: Session<'_>) -> Result<Exit> {
    let Arguments { mut names, follow, request } = arguments;
    let scope = if names.is_empty() { Scope::Project } else { Scope::Named };
    if scope == Scope::Project {
        names = started_tasks(&session, &request).await?;
    }
    if names.is_empty() {
        show_hint(Some("No task here has output to show; `taskward up` starts the declared ones."));
        return Ok(Exit::Good);
    }
    if session.console.wants_json && !follow {
        for name in names {
            let page = session.perform(Logs { name, ..request.clone() }).await?;
            say(serde_json::to_string(&page).unwrap_or_default());
        }
        return Ok(Exit::Good);
    }

    let is_labelled = scope == Scope::Project || names.len() > 1;
    // Times are what puts the lines of several tasks, and news of their ends, in order.
    let timed = Logs { timestamps: request.timestamps || is_labelled || follow, ..request.clone() };
    let mut feeds = Vec::new();
    for name in indexmap::IndexSet::<_>::from_iter(names) {
        feeds.push(Feed::open(&session, Logs { name, ..timed.clone() }).await);
    }
    if follow {
        let following = Following { scope, is_labelled, request };
        following.run(&session, feeds).await?;
    } else {
        let mut entries = Vec::new();
        for feed in &mut feeds {
            entries.extend(feed.read().await?);
        }
        entries.sort_by_key(|entry| entry.at);
        let labels = is_labelled.then_some(&feeds[..]);
        Printer::new(session.console, labels, request.timestamps).print(entries);
    }
    Ok(Exit::Good)
}

/// The project's own among those of `taskward list`, if they have the run that is asked for.
async fn started_tasks(session: &Session<'_>, request: &Logs) -> Result<Vec<String>> {
    let listing = session.perform(List { all: false, place: request.place.clone() }).await?;
    let is_own =
        |task: &Task| task.project.is_none() || task.host.is_some() || request.place.cwd.is_some();
    let has_run = |task: &Task| task.run > Some(request.previous.into());
    let started = listing.tasks.into_iter().filter(|task| is_own(task) && has_run(task));
    Ok(started.map(|task| task.name).collect())
}
