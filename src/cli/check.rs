//! `taskward check`.

use console::style;

use super::{
    console::{Console, Exit, say, show_hint},
    tasks::Session,
};
use crate::{
    api::{Check, Checked, Problem, Verdict},
    error::Result,
    supervisor::{Options, Supervisor},
};

pub type Arguments = Check;

pub async fn run(request: Arguments, options: Options, console: &Console) -> Result<Exit> {
    let checked = Session::new(Supervisor::new(options)?, console).perform(request).await?;
    console.show(&checked, render);
    Ok(match checked.verdict {
        Verdict::Ok => Exit::Success,
        Verdict::Broken => Exit::Failed,
        // No evidence came, and `taskward check && ...` must not take that for success.
        Verdict::Unknown => Exit::TimedOut,
    })
}

fn render(checked: &Checked) {
    checked.problems.iter().map(line).for_each(say);
    let verdict = match checked.verdict {
        Verdict::Ok => style("ok").green(),
        Verdict::Unknown => style("unknown").yellow(),
        Verdict::Broken => style("broken").red(),
    };
    match &checked.evidence {
        Some(evidence) => say(format_args!("{verdict}: {evidence}")),
        None => say(verdict),
    }
    checked.screenshot.iter().for_each(|path| say(format_args!("screenshot: {path}")));
    show_hint(checked.hint.as_deref());
}

/// With the place in the form that editors and terminals follow.
fn line(problem: &Problem) -> String {
    let Problem { task, message, file, line, column, count } = problem;
    let numbers: String = line.iter().chain(column).map(|number| format!(":{number}")).collect();
    let place = file.as_ref().map(|file| format!("{}{numbers}: ", style(file).bold()));
    let repeats = if *count > 1 { format!(" [×{count}]") } else { String::new() };
    format!("{} {}{message}{repeats}", style(format!("[{task}]")).dim(), place.unwrap_or_default())
}
