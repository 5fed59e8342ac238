//! `taskward up`.

use std::{future::pending, time::Duration};

use console::{measure_text_width, style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};
use serde::Serialize;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{
    console::{Exit, Interruptions, in_shell_words, say, show_hint, spinner, tick, warn},
    logs::{Feed, Following, Scope},
    render,
    tasks::{Session, exit_of},
};
use crate::{
    error::{Error, ErrorCode, Result},
    supervisor::{Call, Ensured, Logs, Member, Stack, Task},
    task::{Kind, Span, State},
};

/// How long the output of a slow start stays hidden behind its spinner.
const FOREGROUND_WAIT: Duration = Duration::from_secs(10);
const ENDLESS_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);
/// Verdicts that come this close together are shown in the order of the tasks.
const SAME_MOMENT: Duration = Duration::from_millis(50);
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
    let stack = call.up(&arguments.names).await?;
    let mut exit = Exit::Good;
    let reload = async {
        if !arguments.no_reload {
            session.supervisor.reload_on_change().await;
        }
        pending().await
    };
    let outcome = tokio::select! {
        never = reload => never,
        attended = arguments.attend(&session, &call, &stack, &mut exit) => attended,
        () = interruptions.next() => {
            // Ends the line on which a terminal has echoed the key.
            console::user_attended_stderr().then(|| warn(""));
            Ok(())
        }
    };
    tokio::select! {
        stopped = stop(&session, &call, &stack) => outcome.and(stopped).map(|()| exit),
        () = interruptions.next() => {
            show_hint(Some("Some tasks may still be running; `taskward down` stops them all."));
            Ok(Exit::Failed)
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
        exit: &mut Exit,
    ) -> Result<()> {
        let verdicts = self.await_verdicts(session, call, stack).await;
        *exit = verdicts.exit(false);
        let mut feeds = Vec::new();
        for member in &stack.members {
            let name = member.name().to_string();
            let known = verdicts.task(&name).cloned();
            let tail =
                if member.is_started() { LINES_OF_STARTED_TASK } else { LINES_OF_RUNNING_TASK };
            let request = Logs { tail: Some(tail), timestamps: true, ..Logs::new(name) };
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
        if *exit == Exit::Good && !ended.iter().all(is_good) {
            *exit = Exit::Failed;
        }
        Ok(())
    }

    /// Shows a spinner for each task, and in its place the verdict.
    async fn await_verdicts(&self, session: &Session<'_>, call: &Call, stack: &Stack) -> Verdicts {
        let usual_wait = if self.detach { ENDLESS_WAIT } else { FOREGROUND_WAIT };
        let deadline = Instant::now() + self.wait_secs.unwrap_or(usual_wait);
        let board = Board::new(session, stack, self.detach);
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

async fn stop(session: &Session<'_>, call: &Call, stack: &Stack) -> Result<()> {
    let (progress, shown) = watch::channel(String::new());
    let mut call = call.clone();
    call.caller.progress = Some(progress);
    let names = session.console.spin(stack.stop_own(&call), shown).await?;
    if !names.is_empty() {
        let names: Vec<_> = names.iter().map(|name| name.as_str()).collect();
        session.console.show(&serde_json::json!({ "status": "stopped", "names": names }), |_| {
            warn(format_args!("stopped {}", names.join(", ")));
        });
    }
    Ok(())
}

/// The verdicts, in columns, above the spinners of the tasks that have none yet.
struct Board {
    bars: MultiProgress,
    name_width: usize,
    is_silent: bool,
    /// No log follows that would show why a task failed.
    shows_output: bool,
}

impl Board {
    fn new(session: &Session, stack: &Stack, shows_output: bool) -> Self {
        let is_silent = session.console.wants_json;
        let target =
            if is_silent { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let widths = stack.members.iter().map(|it| measure_text_width(it.name().as_str()));
        let name_width = widths.max().unwrap_or(0);
        Self { bars: MultiProgress::with_draw_target(target), name_width, is_silent, shows_output }
    }

    fn show(&self, outcome: &Result<Ensured, Refusal>) {
        self.bars.suspend(|| match outcome {
            _ if self.is_silent => {}
            Ok(ensured) => {
                let row = render::aligned_headline(&ensured.task, self.name_width);
                say(format_args!("{row}{}", render::action(ensured)));
                if self.shows_output && exit_of(ensured, true) != Exit::Good {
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
        let by_gravity = [Exit::Usage, Exit::Failed, Exit::RanOut];
        by_gravity.into_iter().find(|exit| exits.contains(exit)).unwrap_or(Exit::Good)
    }
}

fn is_job_under_way(ensured: &Ensured) -> bool {
    ensured.task.kind == Kind::Job && ensured.task.alive
}
