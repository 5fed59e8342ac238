//! Answers as text for people. Colour appears only on a terminal.

use std::time::Duration;

use bytesize::ByteSize;
use console::{Alignment, StyledObject, Term, measure_text_width, pad_str, style, truncate_str};

use super::console::{say, show_hint, warn};
use crate::{
    api::{
        Cleanup, EnsureStatus, Ensured, Listing, PastRun, Report, Response, StopStatus, Stopped,
        Task,
    },
    error::excerpt,
    task::State,
    text::count,
};

const COMMAND_WIDTH: usize = 60;
const REASON_WIDTH: usize = 40;

pub fn ensured(ensured: &Ensured) {
    ensured.output.iter().for_each(say);
    say(format_args!("{}{}", headline(&ensured.task), action(ensured)));
    ensured.previous.iter().for_each(|previous| cleanup(&previous.cleanup));
    cleanup(&ensured.task.cleanup);
    show_hint(ensured.hint.as_deref());
}

/// What an ensure did, unless that was a plain start.
pub fn action(ensured: &Ensured) -> String {
    let action = match ensured.status {
        EnsureStatus::AlreadyRunning => " (already running)".into(),
        EnsureStatus::Restarted if ensured.changed.is_empty() => " (restarted)".into(),
        EnsureStatus::Restarted => format!(" (restarted: {} changed)", ensured.changed.join(", ")),
        _ => match ensured
            .previous
            .as_ref()
            .filter(|run| !matches!(run.state, State::Stopped | State::Completed))
        {
            Some(previous) => format!(" (the last run: {})", past_run(previous)),
            None => String::new(),
        },
    };
    if action.is_empty() { action } else { format!(" {}", style(action).dim()) }
}

/// A task's output, then how it stands.
pub fn outcome(task: &Task, output: &str, hint: Option<&str>) {
    print_output(output);
    say(headline(task));
    cleanup(&task.cleanup);
    show_hint(hint);
}

pub fn response(response: &Response) {
    print_output(&response.output);
    if !response.task.alive {
        say(headline(&response.task));
        cleanup(&response.task.cleanup);
    }
    show_hint(response.hint.as_deref());
}

fn print_output(output: &str) {
    if !output.is_empty() {
        say(output);
    }
}

pub fn stopped(stopped: &Stopped) {
    let names =
        stopped.name.clone().or_else(|| stopped.names.as_ref().map(|names| names.join(", ")));
    let forced = match (stopped.forced, stopped.names.as_deref()) {
        (false, _) => "",
        (true, Some([_, _, ..])) => " (one or more took SIGKILL)",
        (true, _) => " (it took SIGKILL)",
    };
    match (stopped.status, &stopped.name) {
        (StopStatus::Stopped, _) => {
            say(format_args!("stopped {}{forced}", names.unwrap_or_default()))
        }
        (_, Some(name)) => say(format_args!("{name} was not running")),
        // The hint tells of what may still run.
        (_, None) if stopped.hint.is_some() => say("nothing was stopped"),
        (_, None) => say("nothing was running"),
    }
    cleanup(&stopped.cleanup);
    show_hint(stopped.hint.as_deref());
}

/// A line for each kind of process that an end names.
pub fn cleanup(Cleanup { swept, held_out, released }: &Cleanup) {
    let kinds = [
        ("also ended", swept),
        ("killed after stop_timeout", held_out),
        ("left running for others", released),
    ];
    for (what, processes) in kinds.iter().filter(|(_, processes)| !processes.is_empty()) {
        warn(format_args!("{what}: {}", processes.join(", ")));
    }
}

pub fn listing(listing: &Listing, is_live_only: bool) {
    let has_places = listing.tasks.iter().any(|task| task.project.is_some() || task.host.is_some());
    let row = |task: &Task| {
        let place = has_places.then(|| {
            [&task.host, &task.project].into_iter().flatten().cloned().collect::<Vec<_>>().join(":")
        });
        let stale = if task.stale { " (stale)" } else { "" };
        let uptime = if task.alive { uptime(task.uptime_secs) } else { String::new() };
        // Where taskward ended the process, the reason says more than the exit status.
        let is_ours = task.exit_code.is_none() || task.state == State::Stopped;
        let reason = task.reason.as_deref().filter(|_| is_ours && task.url.is_none());
        let detail = reason.map_or_else(|| detail(task), |it| excerpt(&one_line(it), REASON_WIDTH));
        let cells = [task.name.clone(), format!("{}{stale}", state(task.state)), uptime, detail];
        cells
            .into_iter()
            .chain(place.as_deref().map(one_line))
            .chain([excerpt(&one_line(&task.command), COMMAND_WIDTH)])
            .collect()
    };
    if listing.tasks.is_empty() {
        let live = if is_live_only { "live " } else { "" };
        say(format_args!("no {live}tasks; `taskward ensure NAME -- COMMAND` starts one"));
    } else {
        let titles = ["NAME", "STATE", "UPTIME", "DETAIL"]
            .into_iter()
            .chain(has_places.then_some("PROJECT"))
            .chain(["COMMAND"]);
        let header = titles.map(|title| style(title).bold().to_string()).collect();
        let width = Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
        let lines =
            aligned(&Vec::from_iter([header].into_iter().chain(listing.tasks.iter().map(row))));
        // A long row is cut at its last column, the command. It is never cut shorter than the
        // header, so on a narrow terminal the other columns wrap and stay whole.
        let header = console::strip_ansi_codes(&lines[0]);
        let width = width.max(measure_text_width(&header));
        lines.iter().for_each(|line| say(truncate_str(line, width, "…")));
    }
    if let Some(error) = &listing.config_error {
        warn(format_args!("{} {error}", style("invalid task file:").for_stderr().red()));
    }
    show_hint(listing.hint.as_deref());
}

pub fn report(report: &Report) {
    let (details, task) = (&report.task, &report.task.summary);
    let usage = details.processes.zip(details.cpu_percent).zip(details.memory_bytes);
    let history: Vec<_> =
        details.history.iter().map(|it| format!("run {} {}", it.run, past_run(it))).collect();
    let fields = [
        ("about", task.description.clone()),
        ("command", Some(one_line(&task.command))),
        ("directory", Some(one_line(&task.cwd))),
        ("host", task.host.clone()),
        ("run", task.run.map(|run| run.to_string())),
        ("pid", task.pid.map(|pid| pid.to_string())),
        ("uptime", task.alive.then(|| uptime(task.uptime_secs))),
        ("ended", task.ended_at.clone()),
        (
            "took",
            task.duration_secs
                .map(|secs| if secs < 60.0 { format!("{secs}s") } else { uptime(secs as u64) }),
        ),
        ("restarts", task.restarts.map(|count| count.to_string())),
        (
            "usage",
            usage.map(|((processes, cpu), bytes)| {
                let processes = count(processes, "process", "processes");
                format!("{cpu}% CPU, {} in {processes}", ByteSize(bytes))
            }),
        ),
        ("stale", task.stale.then(|| "a new start would run it differently".into())),
        ("history", Some(history.join("; ")).filter(|text| !text.is_empty())),
        ("log", details.log_path.clone()),
    ];
    say(headline(task));
    let row = |(label, value): (&str, Option<String>)| {
        Some(vec![format!("  {}", style(label).dim()), value?])
    };
    table(fields.into_iter().filter_map(row).collect());
    cleanup(&task.cleanup);
    if !report.output.is_empty() {
        say(format_args!("\n{}", report.output));
    }
    show_hint(report.hint.as_deref());
}

/// The name, the state, and what matters most in that state.
pub fn headline(task: &Task) -> String {
    columns(task, 0, 0)
}

/// [`headline`], for one of several whose longest name has `name_width`.
pub fn aligned_headline(task: &Task, name_width: usize) -> String {
    columns(task, name_width, State::Completed.as_str().len())
}

fn columns(task: &Task, name_width: usize, state_width: usize) -> String {
    let pad = |text: String, width| pad_str(&text, width, Alignment::Left, None).into_owned();
    let awaited = task.waiting_for.as_ref().map(|what| format!("waiting for {what}"));
    let reason = task.reason.clone().or(awaited).map(|text| format!("({})", one_line(&text)));
    let name = pad(style(&task.name).bold().to_string(), name_width);
    let urls: Vec<_> = task.urls.iter().chain(&task.named_url).map(String::as_str).collect();
    let detail = if task.urls.is_empty() { detail(task) } else { urls.join("  ") };
    let parts = [name, pad(state(task.state).to_string(), state_width), detail];
    let parts: Vec<_> = parts.into_iter().chain(reason).filter(|part| !part.is_empty()).collect();
    parts.join("  ").trim_end().to_owned()
}

/// Prints rows in aligned columns.
pub fn table(rows: Vec<Vec<String>>) {
    aligned(&rows).iter().for_each(say);
}

fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn detail(task: &Task) -> String {
    let ports: Vec<_> = task.ports.iter().map(u16::to_string).collect();
    let noun = if ports.len() == 1 { "port" } else { "ports" };
    let ports = (!ports.is_empty()).then(|| format!("{noun} {}", ports.join(", ")));
    let url = task.url.as_ref().map(|url| match task.urls.len() {
        0 | 1 => url.clone(),
        count => format!("{url} +{}", count - 1),
    });
    let url =
        url.map(|url| task.named_url.iter().fold(url, |url, named| format!("{url}  {named}")));
    url.or(ports).or_else(|| exit(task.exit_code, &task.signal)).unwrap_or_default()
}

fn past_run(run: &PastRun) -> String {
    exit(run.exit_code, &run.signal)
        .map_or_else(|| run.state.to_string(), |exit| format!("{}, {exit}", run.state))
}

fn exit(code: Option<i32>, signal: &Option<String>) -> Option<String> {
    code.map(|code| format!("exit code {code}")).or_else(|| signal.clone())
}

fn state(state: State) -> StyledObject<State> {
    let styled = style(state);
    match state {
        State::Ready | State::Running | State::Completed => styled.green(),
        State::Queued | State::Starting | State::Backoff | State::Stopping => styled.yellow(),
        State::Unhealthy | State::Failed | State::TimedOut | State::Lost => styled.red(),
        State::Declared | State::Stopped | State::Unknown => styled.dim(),
    }
}

/// The two largest units.
fn uptime(secs: u64) -> String {
    let text = humantime::format_duration(Duration::from_secs(secs)).to_string();
    text.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// A control character in a command or a path would act on the terminal.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
