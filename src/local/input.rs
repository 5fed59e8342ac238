//! Sending input to a task, and waiting for what it prints in answer.

use std::time::Duration;

use crate::{
    api::{Hint, Input, Logs, Response, SHORT_WAIT_SECS, Task, deadline},
    context::{Call, RunEnd, RunWaiter},
    error::{Error, Result},
    keeper::{self, Bytes, Interest, Reply, Request},
    logs,
    store::{QUIET_AFTER_PROMPT, Record, TaskDir},
    view::output,
};

/// Longer than after a prompt, since more may follow a whole line.
const QUIET_AFTER_LINE: Duration = Duration::from_millis(250);

pub async fn input(call: &Call, request: &Input) -> Result<Response> {
    let (mut text, signal) = request.text_and_signal()?;
    let deadline = deadline(request.wait_secs, SHORT_WAIT_SECS)?;
    let (dir, record) = call.find_started(&request.name).await?;
    if record.spec().pty && request.newline.unwrap_or(true) && text.ends_with('\n') {
        // This is what the Enter key sends, and a program in raw mode takes nothing else for it.
        text.replace_range(text.len() - 1.., "\r");
    }
    let input = Request::Input { bytes: Bytes::Text(text), signal, eof: request.eof };
    let Some(record) = keeper::ask(&dir, &input).await?.into_record()? else {
        let record = dir.read()?.unwrap_or(record);
        return Err(Error::invalid(format!(
            "{} is {}, so it takes no input; {} has its output",
            record.name,
            record.state,
            call.tool::<Logs>()
        )));
    };
    let from = record.log_end;
    let mut waiter = RunWaiter::new(call, dir.clone(), record, deadline);
    await_answer(request, &dir, &mut waiter, from).await?;

    let record = waiter.into_record();
    let excerpt = output::excerpt(&record, Some(from), output::ALL_LINES);
    call.mark_end_reported(RunEnd::of_current(&dir, &record));
    let hint = match keeper::ask(&dir, &Request::Touch).await {
        Ok(Reply::Done { unread_input: bytes @ 1.., .. }) => {
            Some(call.word(Hint::InputUnread { bytes }))
        }
        _ => None,
    };
    // A wait from here is for the next prompt, and not for the one that was just answered.
    let (output, cursor) =
        (excerpt.marked_text(call), excerpt.cursor.without_partial_lines_before(from).to_string());
    Ok(Response { task: Task::of(call, &record), output, cursor, hint })
}

/// Returns when the task has said something, fallen quiet and is not busy.
async fn await_answer(
    request: &Input,
    dir: &TaskDir,
    waiter: &mut RunWaiter<'_>,
    from: u64,
) -> Result<()> {
    loop {
        let end = waiter.record().output().end();
        if !is_answered(request, waiter.record(), from) {
            if !waiter.next(Interest::Output(end)).await? {
                return Ok(());
            }
            continue;
        }
        if !waiter.until_quiet(QUIET_AFTER_PROMPT).await? {
            return Ok(());
        }
        if !waiter.record().ends_in_prompt() && !waiter.until_quiet(QUIET_AFTER_LINE).await? {
            return Ok(());
        }
        let (record, end) = (waiter.record(), waiter.record().output().end());
        if is_answered(request, record, from) && (record.ends_in_prompt() || !record.is_busy()) {
            // What it printed just before it fell idle may still be on its way to the log.
            let latest = keeper::ask(dir, &Request::Touch).await?.into_record()?;
            if latest.is_none_or(|it| it.log_end <= end) {
                return Ok(());
            }
        }
    }
}

/// Whether there is output after `from` other than a terminal's echo.
fn is_answered(request: &Input, record: &Record, from: u64) -> bool {
    let reader = record.output();
    let sent = request.input.as_deref().unwrap_or_default();
    if !record.spec().pty || reader.end() <= from {
        return reader.end() > from;
    }
    if record.full_screen(&reader).is_some() {
        return !reader.raw(from, 1).0.is_empty();
    }
    let (printed, _) = reader.raw(from, 2 * sent.len() + 256);
    let printed = logs::strip_escapes(&printed);
    // A REPL echoes each line after a prompt, as it comes to it.
    let last_of_several = sent.trim().rsplit_once('\n').map(|(_, last)| last.trim());
    let is_at_last_line = last_of_several.is_some_and(|last| printed.trim_end().ends_with(last));
    !sent.trim().starts_with(printed.trim()) && !is_at_last_line
}
