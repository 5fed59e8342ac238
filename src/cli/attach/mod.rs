//! `taskward attach`: a person's terminal, connected to a task.

mod raw;
mod terminal;

use std::io::{self, IsTerminal};

use tokio::io::{AsyncBufReadExt, BufReader};

use super::{
    console::{Exit, Interruptions, show_hint, warn},
    logs::{Feed, Following, Scope},
    render,
    tasks::{Session, own_status},
};
use crate::{
    error::{Error, Result},
    supervisor::{Input, Logs, Place, Status, Task, Until, Wait},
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
    let call = session.supervisor.call(&session.caller, &Place { host: None, ..place.clone() })?;
    call.policy()?.permit_writing()?;
    let task = session.perform(Status { name: name.clone(), place: place.clone() }).await?.task;
    if !task.summary.state.is_active() {
        return Err(Error::invalid(format!(
            "{name} is {}, so there is nothing to attach to; task_logs has its output",
            task.summary.state
        )));
    }
    let is_at_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let local = match task.summary.host.is_none() && is_at_terminal {
        true => Some(call.find_started(name).await?).filter(|(_, record)| record.spec().pty),
        false => None,
    };
    let mut interruptions = Interruptions::catch()?;
    let attached = async {
        let Some((dir, record)) = local else { return by_lines(&arguments, &session).await };
        let key = arguments.detach_key;
        show_hint(Some(&format!("Attached to {name}; Ctrl-{key} detaches.")));
        let ended = raw::attach(&call, dir, record, key as u8 & 0x1f).await?;
        ended.iter().for_each(|task| warn(render::headline(task)));
        Ok(ended)
    };
    let ended = tokio::select! { ended = attached => ended?, () = interruptions.next() => None };
    Ok(ended.as_ref().map_or_else(
        || {
            show_hint(Some(&format!("Detached from {name}.")));
            Exit::Good
        },
        own_status,
    ))
}

/// Follows the output and sends each line of input. Returns the task if it ended meanwhile.
async fn by_lines(arguments: &Arguments, session: &Session<'_>) -> Result<Option<Task>> {
    let Arguments { name, place, .. } = arguments;
    show_hint(Some(&format!("Attached to {name}, line by line; Ctrl-C or Ctrl-D detaches.")));
    let request = Logs { place: place.clone(), ..Logs::new(name) };
    let feed = Feed::open(session, Logs { timestamps: true, ..request.clone() }).await;
    let following = Following { scope: Scope::Named, is_labelled: false, request };
    let send = async {
        let (mut input, mut line) = (BufReader::new(tokio::io::stdin()), Vec::new());
        while input.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
            let text = String::from_utf8_lossy(&line).into_owned();
            line.clear();
            let input =
                Input { wait_secs: Some(0.0), place: place.clone(), ..Input::new(name, text) };
            // The task may be between two runs, or the text too long: neither ends the sitting.
            if let Err(error) = session.supervisor.perform_for(&session.caller, input).await {
                session.console.refuse(&error);
            }
        }
        if !io::stdin().is_terminal() {
            let (until, wait_secs) = (Some(Until::Quiet), Some(ANSWER_WAIT_SECS));
            let quiet = Wait { until, wait_secs, place: place.clone(), ..Wait::new(name) };
            if !session.supervisor.perform_for(&session.caller, quiet).await?.task.state.is_active()
            {
                // Its last lines are still to be printed.
                std::future::pending::<()>().await;
            }
        }
        Ok(None)
    };
    tokio::select! {
        ended = following.run(session, vec![feed]) => Ok(ended?.pop()),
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
