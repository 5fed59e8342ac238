//! `taskward init`, `validate` and `schema`.

use console::style;
use serde_json::json;

use super::{
    console::{Console, Exit, say, show_hint, warn},
    tasks::Session,
};
use crate::{
    error::Result,
    supervisor::{Options, draft_task_file, task_file_schema, write_task_file},
    text::summary,
};

#[derive(clap::Args)]
pub struct Init {
    /// Print the draft instead of writing it
    #[arg(long)]
    print: bool,
}

#[derive(clap::Args)]
pub struct Validate {
    /// Also fail on a warning, such as a missing directory or env file
    #[arg(long)]
    strict: bool,
}

pub fn init(Init { print }: Init, options: Options, console: &Console) -> Result<Exit> {
    let (path, draft) = draft_task_file(options)?;
    show_warnings(&draft.warnings);
    if print {
        console.show(&json!({ "text": draft.text }), |_| say(draft.text.trim_end()));
        return Ok(Exit::Success);
    }
    let (whole_path, tasks) = write_task_file(&path, &draft.text)?;
    console.show(&json!({ "path": whole_path, "tasks": tasks, "sources": draft.sources }), |_| {
        if tasks.is_empty() {
            say(format_args!("wrote {} with an example, as no task was found", path.display()));
            return show_hint(Some("Add your tasks to it; then `taskward up` starts them."));
        }
        let sources = draft.sources.join(", ");
        say(format_args!("wrote {} from {sources}, with {}", path.display(), summary(&tasks)));
        show_hint(Some("Look it over; then `taskward up` starts the services."));
    });
    Ok(Exit::Success)
}

pub fn validate(Validate { strict }: Validate, session: Session) -> Result<Exit> {
    let validated = session.supervisor.validate()?;
    session.console.show(&validated, |it| {
        show_warnings(&it.warnings);
        say(format_args!("{} is valid, with {}", it.path.display(), summary(&it.tasks)));
    });
    Ok(if strict && !validated.warnings.is_empty() { Exit::Usage } else { Exit::Success })
}

fn show_warnings(warnings: &[String]) {
    let label = style("warning:").for_stderr().yellow().bold();
    warnings.iter().for_each(|warning| warn(format_args!("{label} {warning}")));
}

pub fn schema() -> Exit {
    say(format_args!("{:#}", task_file_schema()));
    Exit::Success
}
