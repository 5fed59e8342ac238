//! The wait for a stack's verdicts, and the rows that show them.

use std::time::Duration;

use console::{measure_text_width, style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};
use serde::Serialize;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, timeout},
};

use super::Arguments;
use crate::{
    api::{Ensured, Place, Status, Task},
    cli::{
        console::{Exit, say, show_hint, spinner, tick, warn},
        render,
        tasks::{Session, exit_of},
    },
    error::{Error, ErrorCode, Result},
    supervisor::{Stack, StackTask, Supervisor},
};

/// How long the output of a slow start stays hidden behind its spinner.
const FOREGROUND_WAIT: Duration = Duration::from_secs(10);
const ENDLESS_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);
/// Verdicts that come this close together are shown in the order of the tasks.
const GROUPING_WINDOW: Duration = Duration::from_millis(50);

/// What `--json` prints.
#[derive(Default, Serialize)]
pub struct Verdicts {
    pub tasks: Vec<Ensured>,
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

impl Arguments {
    /// Shows a spinner for each task, and in its place the verdict.
    pub(super) async fn await_verdicts(&self, session: &Session<'_>, stack: &Stack) -> Verdicts {
        let usual_wait = if self.detach { ENDLESS_WAIT } else { FOREGROUND_WAIT };
        let deadline = Instant::now() + self.wait_secs.unwrap_or(usual_wait);
        let table = VerdictTable::new(session, stack, self);
        let mut waits = JoinSet::new();
        for (index, member) in stack.members.iter().cloned().enumerate() {
            let verdict = await_verdict(
                session.supervisor.clone(),
                member,
                table.bars.add(spinner()),
                deadline,
            );
            waits.spawn(async move { (index, verdict.await) });
        }
        let mut outcomes = Vec::new();
        while let Some(first) = waits.join_next().await {
            let mut batch = Vec::from_iter(first);
            while let Ok(Some(next)) = timeout(GROUPING_WINDOW, waits.join_next()).await {
                batch.extend(next);
            }
            batch.sort_by_key(|(index, _)| *index);
            batch.iter().for_each(|(_, outcome)| table.show(outcome));
            outcomes.extend(batch);
        }
        outcomes.sort_by_key(|(index, _)| *index);
        let refused = stack.refusals.iter().map(|(name, error)| {
            Err(Refusal { name: name.to_string(), error: error.clone(), task: None })
        });
        let mut verdicts = Verdicts::default();
        for outcome in
            outcomes.into_iter().map(|it| it.1).chain(refused.inspect(|it| table.show(it)))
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
    supervisor: Supervisor,
    member: StackTask,
    bar: ProgressBar,
    deadline: Instant,
) -> Result<Ensured, Refusal> {
    let (name, cwd) = (member.name().to_string(), member.other_project());
    let (progress, shown) = watch::channel(format!("{name}: starting"));
    let spin = tick(&bar, &shown);
    let verdict =
        tokio::select! { it = member.verdict(progress, deadline) => it, never = spin => never };
    bar.finish_and_clear();
    let error = match verdict {
        Ok(ensured) => return Ok(ensured),
        Err(error) => error,
    };
    let mut task = None;
    if error.code == ErrorCode::DependencyFailed {
        let status = Status { place: Place { cwd, host: None }, ..Status::new(&name) };
        task = supervisor.perform(status).await.ok().map(|it| it.task.summary.into());
    }
    Err(Refusal { name, error, task })
}

/// The verdicts, in columns, above the spinners of the tasks that have none yet.
struct VerdictTable {
    bars: MultiProgress,
    name_width: usize,
    is_silent: bool,
    /// Whether to show a failed task's last lines, as with `--detach`, where no output follows.
    shows_output: bool,
    has_waited: bool,
}

impl VerdictTable {
    fn new(session: &Session, stack: &Stack, arguments: &Arguments) -> Self {
        let (shows_output, has_waited) =
            (arguments.detach, arguments.wait_secs != Some(Duration::ZERO));
        let is_silent = session.console.wants_json || arguments.tui;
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
                say(format_args!("{row}{}{}", place(&ensured.task), render::action(ensured)));
                if self.shows_output && exit_of(ensured, self.has_waited) != Exit::Success {
                    let lines = ensured.output.iter().flat_map(|text| text.lines());
                    lines.for_each(|line| say(format_args!("  {} {line}", style("|").dim())));
                    show_hint(ensured.hint.as_deref());
                }
            }
            Err(Refusal { task: Some(task), .. }) => {
                let note = if task.alive { "  (not restarted: a dependency failed)" } else { "" };
                let row = render::aligned_headline(task, self.name_width);
                say(format_args!("{row}{}{note}", place(task)));
            }
            Err(Refusal { name, error, .. }) => {
                let label = style("error:").for_stderr().red().bold();
                warn(format_args!("{label} {name}: {error}"));
            }
        });
    }
}

/// Tells apart namesakes in several projects of this machine.
fn place(task: &Task) -> String {
    let project = task.project.as_ref().filter(|_| task.host.is_none());
    project.map(|project| format!("  in {project}")).unwrap_or_default()
}

impl Verdicts {
    pub fn task(&self, name: &str) -> Option<&Task> {
        let blocked = self.errors.iter().filter_map(|refusal| refusal.task.as_deref());
        self.tasks.iter().map(|it| &it.task).chain(blocked).find(|task| task.name == name)
    }

    /// The most severe of the tasks' exit statuses.
    pub fn exit(&self, was_awaited: bool) -> Exit {
        let of_task = |ensured| exit_of(ensured, was_awaited);
        let refusals = self.errors.iter().map(|refusal| Exit::from(&refusal.error));
        let exits: Vec<_> = self.tasks.iter().map(of_task).chain(refusals).collect();
        let by_severity = [Exit::Usage, Exit::Failed, Exit::Unreachable, Exit::TimedOut];
        by_severity.into_iter().find(|exit| exits.contains(exit)).unwrap_or(Exit::Success)
    }
}
