//! `taskward up`.

use std::{cell::Cell, future::pending, pin::pin, time::Duration};

use console::{measure_text_width, style};
use futures_util::{FutureExt, future::FusedFuture};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};
use serde::Serialize;
use serde_json::json;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    console::{Exit, Interruptions, in_shell_words, say, show_hint, spinner, tick, warn},
    logs::{Feed, Following, Scope},
    render,
    tasks::{Session, exit_of},
};
use crate::{
    error::{Error, ErrorCode, Result},
    supervisor::{Call, Caller, Ensured, Inbox, Logs, Member, Stack, StoppedOwn, Task},
    task::{Kind, Name, Span, State, Timestamp},
};

/// How long the output of a slow start stays hidden behind its spinner.
const FOREGROUND_WAIT: Duration = Duration::from_secs(10);
const ENDLESS_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);
/// Verdicts that come this close together are shown in the order of the tasks.
const SAME_MOMENT: Duration = Duration::from_millis(50);
const NOTICE_INTERVAL: Duration = Duration::from_millis(300);
/// For the output of the stopped tasks to be shown, where others run on.
const LAST_LINES: Duration = Duration::from_millis(300);
const LINES_OF_RUNNING_TASK: u32 = 10;
const LINES_OF_STARTED_TASK: u32 = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Tasks to start, with their dependencies (default: every autostart task)
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Return when every task has a verdict, and leave them running
    #[arg(long, short)]
    detach: bool,
    /// Longest wait for the verdicts (default: no limit with --detach, else 10)
    #[arg(long, value_name = "SECS", value_parser = |text: &str| text.parse().map(Span::duration))]
    wait_secs: Option<Duration>,
    /// Do not apply changes of the task file while in the foreground
    #[arg(long, conflicts_with = "detach")]
    no_reload: bool,
}

/// What `--json` prints.
#[derive(Default, Serialize)]
struct Verdicts {
    tasks: Vec<Ensured>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Refusal>,
}

#[derive(Serialize)]
struct Refusal {
    name: String,
    error: Error,
    /// A task whose dependency failed has a state all the same.
    #[serde(skip)]
    task: Option<Box<Task>>,
}

pub async fn run(arguments: Arguments, session: Session<'_>) -> Result<Exit> {
    let call = session.supervisor.own_call(&session.caller)?;
    if arguments.detach {
        let stack = call.up(&arguments.names).await?;
        let verdicts = arguments.await_verdicts(&session, &call, &stack).await;
        return Ok(verdicts.exit(arguments.wait_secs != Some(Duration::ZERO)));
    }
    // From before the first start, so that no Ctrl-C leaves a task behind.
    let mut interruptions = Interruptions::catch()?;
    let (since, inbox) = (Timestamp::now(), Inbox::without_ends());
    let stack = call.up(&arguments.names).await?;
    let exit = Cell::new(Exit::Good);
    let reload = async {
        if !arguments.no_reload {
            session.supervisor.reload_on_change().await;
        }
        pending().await
    };
    let mut attend = pin!(arguments.attend(&session, &call, &stack, since, &exit).fuse());
    let outcome = tokio::select! {
        never = reload => never,
        never = show_notices(&session, inbox) => never,
        attended = &mut attend => attended,
        () = interruptions.next() => {
            // Ends the line on which a terminal has echoed the key.
            console::user_attended_stderr().then(|| warn(""));
            Ok(())
        }
    };
    let exit = exit.get();
    let stopped = tokio::select! {
        stopped = stack.stop_own(&call) => stopped,
        // What they print as they stop is shown too.
        never = (&mut attend).then(|_| pending()) => never,
        () = interruptions.next_key() => {
            show_hint(Some("Some tasks may still be running; `taskward down` stops them all."));
            return Ok(Exit::Failed);
        }
    };
    if !attend.is_terminated() {
        let _ = timeout(LAST_LINES, attend).await;
    }
    show_stopped(&session, stopped?);
    outcome.map(|()| exit)
}

/// What a reload has done or has failed to do, and the like. Never returns.
async fn show_notices<T>(session: &Session<'_>, inbox: Inbox) -> T {
    let caller = Caller { inbox: Some(inbox.into()), is_onlooker: true, ..Caller::default() };
    loop {
        sleep(NOTICE_INTERVAL).await;
        for notice in session.supervisor.notices(&caller) {
            session.console.show(&json!({ "notices": [&notice] }), |_| {
                warn(format_args!("{} {}", style("==>").dim(), in_shell_words(&notice)));
            });
        }
    }
}

impl Arguments {
    /// Shows the verdicts and then the output, keeping `exit` true for whenever it is cut short.
    async fn attend(
        &self,
        session: &Session<'_>,
        call: &Call,
        stack: &Stack,
        since: Timestamp,
        exit: &Cell<Exit>,
    ) -> Result<()> {
        let verdicts = self.await_verdicts(session, call, stack).await;
        exit.set(verdicts.exit(false));
        let mut feeds = Vec::new();
        for member in &stack.members {
            let name = member.name().to_string();
            let known = verdicts.task(&name).cloned();
            let tail =
                if member.is_started() { LINES_OF_STARTED_TASK } else { LINES_OF_RUNNING_TASK };
            let record = call.state().slot(member.name()).read().ok().flatten();
            let start =
                record.filter(|_| member.is_started()).and_then(|it| it.output_since(since));
            let cursor = start.map(|it| it.to_string());
            let request = Logs { tail: Some(tail), cursor, timestamps: true, ..Logs::new(name) };
            feeds.push(Feed::open(session, request).await.knowing(known));
        }
        if !session.console.wants_json && verdicts.tasks.iter().any(|it| it.task.alive) {
            show_hint(Some(match stack.members.iter().any(Member::is_started) {
                true => "Ctrl-C stops what this started.",
                false => "Ctrl-C leaves them running; `taskward down` stops them.",
            }));
        }
        let scope = if self.names.is_empty() { Scope::Project } else { Scope::Named };
        let following = Following { scope, is_labelled: true, request: Logs::default() };
        let ended = following.run(session, feeds).await?;
        let is_good = |task: &Task| matches!(task.state, State::Completed | State::Stopped);
        if exit.get() == Exit::Good && !ended.iter().all(is_good) {
            exit.set(Exit::Failed);
        }
        Ok(())
    }

    /// Shows a spinner for each task, and in its place the verdict.
    async fn await_verdicts(&self, session: &Session<'_>, call: &Call, stack: &Stack) -> Verdicts {
        let usual_wait = if self.detach { ENDLESS_WAIT } else { FOREGROUND_WAIT };
        let deadline = Instant::now() + self.wait_secs.unwrap_or(usual_wait);
        let board = Board::new(session, stack, self);
        let mut waits = JoinSet::new();
        for (place, member) in stack.members.iter().cloned().enumerate() {
            let (call, bar) = (call.clone(), board.bars.add(spinner()));
            waits.spawn(async move { (place, await_verdict(call, member, bar, deadline).await) });
        }
        let mut outcomes = Vec::new();
        while let Some(first) = waits.join_next().await {
            let mut batch = Vec::from_iter(first);
            while let Ok(Some(next)) = timeout(SAME_MOMENT, waits.join_next()).await {
                batch.extend(next);
            }
            batch.sort_by_key(|(place, _)| *place);
            batch.iter().for_each(|(_, outcome)| board.show(outcome));
            outcomes.extend(batch);
        }
        outcomes.sort_by_key(|(place, _)| *place);
        let refused = stack.refusals.iter().map(|(name, error)| {
            Err(Refusal { name: name.to_string(), error: error.clone(), task: None })
        });
        let mut verdicts = Verdicts::default();
        for outcome in
            outcomes.into_iter().map(|it| it.1).chain(refused.inspect(|it| board.show(it)))
        {
            match outcome {
                Ok(ensured) => verdicts.tasks.push(ensured),
                Err(refusal) => verdicts.errors.push(refusal),
            }
        }
        session.console.show(&verdicts, |_| ());
        verdicts
    }
}

async fn await_verdict(
    mut call: Call,
    member: Member,
    bar: ProgressBar,
    deadline: Instant,
) -> Result<Ensured, Refusal> {
    let name = member.name().to_string();
    let (progress, shown) = watch::channel(format!("{name}: starting"));
    call.caller.progress = Some(progress);
    let spin = tick(&bar, &shown);
    let verdict =
        tokio::select! { it = member.verdict(&call, deadline) => it, never = spin => never };
    bar.finish_and_clear();
    let error = match verdict {
        Ok(ensured) => return Ok(ensured),
        Err(error) => error,
    };
    let found = call.find_started(&name).await.ok();
    let blocked = found.filter(|_| error.code == ErrorCode::DependencyFailed);
    Err(Refusal { name, error, task: blocked.map(|(_, record)| Task::of(&call, &record).into()) })
}

fn show_stopped(session: &Session, stopped: StoppedOwn) {
    let StoppedOwn { names, hint } = stopped;
    if !names.is_empty() {
        let names: Vec<_> = names.iter().map(Name::as_str).collect();
        session.console.show(&json!({ "status": "stopped", "names": names }), |_| {
            warn(format_args!("stopped {}", names.join(", ")));
        });
    }
    show_hint(hint.as_deref());
}

/// The verdicts, in columns, above the spinners of the tasks that have none yet.
struct Board {
    bars: MultiProgress,
    name_width: usize,
    is_silent: bool,
    /// No log follows that would show why a task failed.
    shows_output: bool,
    has_waited: bool,
}

impl Board {
    fn new(session: &Session, stack: &Stack, arguments: &Arguments) -> Self {
        let (shows_output, has_waited) =
            (arguments.detach, arguments.wait_secs != Some(Duration::ZERO));
        let is_silent = session.console.wants_json;
        let target =
            if is_silent { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let widths = stack.members.iter().map(|it| measure_text_width(it.name().as_str()));
        let name_width = widths.max().unwrap_or(0);
        Self {
            bars: MultiProgress::with_draw_target(target),
            name_width,
            is_silent,
            shows_output,
            has_waited,
        }
    }

    fn show(&self, outcome: &Result<Ensured, Refusal>) {
        self.bars.suspend(|| match outcome {
            _ if self.is_silent => {}
            Ok(ensured) => {
                let row = render::aligned_headline(&ensured.task, self.name_width);
                say(format_args!("{row}{}", render::action(ensured)));
                if self.shows_output && exit_of(ensured, self.has_waited) != Exit::Good {
                    let lines = ensured.output.iter().flat_map(|text| text.lines());
                    lines.for_each(|line| say(format_args!("  {} {line}", style("|").dim())));
                    show_hint(ensured.hint.as_deref());
                }
            }
            Err(Refusal { task: Some(task), .. }) => {
                say(render::aligned_headline(task, self.name_width));
            }
            Err(Refusal { name, error, .. }) => {
                let label = style("error:").for_stderr().red().bold();
                warn(format_args!("{label} {name}: {}", in_shell_words(&error.message)));
            }
        });
    }
}

impl Verdicts {
    fn task(&self, name: &str) -> Option<&Task> {
        let blocked = self.errors.iter().filter_map(|refusal| refusal.task.as_deref());
        self.tasks.iter().map(|it| &it.task).chain(blocked).find(|task| task.name == name)
    }

    /// The gravest of the tasks' own.
    fn exit(&self, was_awaited: bool) -> Exit {
        let of_task = |ensured: &Ensured| match exit_of(ensured, was_awaited) {
            Exit::Good if was_awaited && is_job_under_way(ensured) => Exit::RanOut,
            exit => exit,
        };
        let refusals = self.errors.iter().map(|refusal| Exit::from(&refusal.error));
        let exits: Vec<_> = self.tasks.iter().map(of_task).chain(refusals).collect();
        let by_gravity = [Exit::Usage, Exit::Failed, Exit::Unreachable, Exit::RanOut];
        by_gravity.into_iter().find(|exit| exits.contains(exit)).unwrap_or(Exit::Good)
    }
}

fn is_job_under_way(ensured: &Ensured) -> bool {
    ensured.task.kind == Kind::Job && ensured.task.alive
}
