//! `taskward attach`: a person's terminal, connected to a task.

mod raw;
mod screen;

use std::{io, io::IsTerminal};

use tokio::io::{AsyncBufReadExt, BufReader};

use super::{
    console::{Exit, catch_interruptions, show_hint, warn},
    logs::{Printer, line_form, print_all},
    render,
    tasks::{Session, own_status},
};
use crate::{
    api::{Input, Logs, OutputForm, Place, ReadOutput, Status, Task, Until, Wait},
    error::{Error, Result},
    supervisor::{Following, Subscription},
};

/// How long the answer to piped input is waited for.
const ANSWER_WAIT_SECS: f64 = 5.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// Task name
    name: String,
    /// The key that detaches when pressed with Ctrl
    #[arg(long, value_name = "KEY", default_value = "]", value_parser = control_key)]
    detach_key: char,
    #[command(flatten)]
    place: Place,
}

pub async fn run(arguments: Arguments, session: Session<'_>) -> Result<Exit> {
    let Arguments { name, place, .. } = &arguments;
    let Session { supervisor, caller, .. } = &session;
    supervisor.permit_writing(caller)?;
    let status = Status { name: name.clone(), place: place.clone() };
    let task = session.perform(status.clone()).await?.task;
    if !task.summary.state.is_active() {
        return Err(Error::invalid(format!(
            "{name} is {}, so there is nothing to attach to; {} has its output",
            task.summary.state,
            caller.audience.tool::<Logs>()
        )));
    }
    let is_at_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let terminal = if is_at_terminal { supervisor.terminal(caller, &status).await? } else { None };
    let mut interruptions = catch_interruptions()?;
    let attached = async {
        let Some(terminal) = terminal else { return by_lines(&arguments, &session).await };
        let key = arguments.detach_key;
        show_hint(Some(&format!("Attached to {name}; Ctrl-{key} detaches.")));
        // The repaint must be of this terminal's size.
        raw::resize(&terminal).await;
        let output = arguments.follow(&session, OutputForm::Raw).await?;
        let ended = raw::attach(&terminal, output, key as u8 & 0x1f).await?;
        ended.iter().for_each(|task| warn(render::headline(task)));
        Ok(ended)
    };
    let ended = tokio::select! {
        biased;
        never = supervisor.stay_attached(caller, &status) => never,
        () = interruptions.next() => None,
        ended = attached => ended?,
    };
    Ok(ended.as_ref().map_or_else(
        || {
            show_hint(Some(&format!("Detached from {name}.")));
            Exit::Success
        },
        own_status,
    ))
}

impl Arguments {
    async fn follow(&self, session: &Session<'_>, form: OutputForm) -> Result<Following> {
        let logs = Logs { place: self.place.clone(), ..Logs::new(&self.name) };
        let read = ReadOutput { logs, form, ..ReadOutput::default() };
        session
            .supervisor
            .follow(&session.caller, vec![Subscription { read, known: None }], None)
            .await
    }
}

/// Follows the output and sends each line of input. Returns the task if it ended meanwhile.
async fn by_lines(arguments: &Arguments, session: &Session<'_>) -> Result<Option<Task>> {
    let Arguments { name, place, .. } = arguments;
    show_hint(Some(&format!("Attached to {name}, line by line; Ctrl-C or Ctrl-D detaches.")));
    let output = arguments.follow(session, line_form()).await?;
    let send = async {
        let (mut input, mut line) = (BufReader::new(tokio::io::stdin()), Vec::new());
        while input.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
            let text = String::from_utf8_lossy(&line).into_owned();
            line.clear();
            let input =
                Input { wait_secs: Some(0.0), place: place.clone(), ..Input::new(name, text) };
            // The task may be between two runs, or the text too long: neither is a reason to detach.
            if let Err(error) = session.supervisor.perform_for(&session.caller, input).await {
                session.console.show_error(&error);
            }
        }
        if !io::stdin().is_terminal() {
            let (until, wait_secs) = (Some(Until::Quiet), Some(ANSWER_WAIT_SECS));
            let quiet = Wait { until, wait_secs, place: place.clone(), ..Wait::new(name) };
            if !session.supervisor.perform_for(&session.caller, quiet).await?.task.state.is_active()
            {
                // The task has ended. The printer below returns once it has shown the last lines.
                std::future::pending::<()>().await;
            }
        }
        Ok(None)
    };
    tokio::select! {
        ended = print_all(output, Printer::new(session.console, None, false)) => Ok(ended?.pop()),
        detached = send => detached,
    }
}

fn control_key(text: &str) -> Result<char, &'static str> {
    match text.parse::<char>().map(|key| key.to_ascii_uppercase()) {
        Ok('I' | 'J' | 'M' | '[') => Err("with Ctrl, that is Tab, Enter or Escape; choose another"),
        Ok(key @ '@'..='_') => Ok(key),
        _ => Err("give one letter, or one of @ \\ ] ^ _"),
    }
}
