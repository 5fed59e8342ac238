//! `task_status`: one task in detail.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Operation, PastRun, Perform, Place, Task, lookup::Found, output, prompt, view};
use crate::{error::Result, keeper, os::Meter, store::Record};

const OUTPUT_LINES: usize = 10;
const HISTORY: usize = 5;
/// Processor use is a rate, and so takes two looks.
const CPU_SAMPLE: Duration = Duration::from_millis(40);

/// Shows one task, with its use of the machine, its last ends and its last lines.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[non_exhaustive]
pub struct Status {
    /// Task name
    pub name: String,
    /// Where it applies.
    #[command(flatten)]
    #[serde(flatten)]
    pub place: Place,
}

/// The answer to [`Status`].
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The task.
    pub task: Details,
    /// Its last lines.
    pub output: String,
    /// The meaning of its state, if that is easy to misread.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub legend: BTreeMap<String, String>,
    /// What to do next, if something needs attention.
    pub hint: Option<String>,
}

/// A task, with what only its status shows.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Details {
    /// What every answer shows of a task.
    #[serde(flatten)]
    pub summary: Task,
    /// 100 for each core that its processes keep busy.
    pub cpu_percent: Option<f64>,
    /// The sum of its processes' resident sets.
    pub memory_bytes: Option<u64>,
    /// How many processes it has.
    pub processes: Option<usize>,
    /// The newest file of its log, with the raw bytes.
    pub log_path: Option<String>,
    /// Its last ends, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRun>,
}

impl Status {
    /// A request for the status of the task `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Operation for Status {
    type Answer = Report;
}

impl Perform for Status {
    const TOOL: &str = "task_status";

    fn place(&self) -> &Place {
        &self.place
    }

    fn writes(&self) -> bool {
        false
    }

    async fn perform(self, call: &Call) -> Result<Report> {
        let (dir, mut record) = match call.find(&self.name).await? {
            Found::Started(dir, record) => (dir, *record),
            Found::Declared(name, spec) => {
                let task = Details::bare(Task::declared(call, &call.project, &name, &spec));
                return Ok(Report {
                    task,
                    output: String::new(),
                    legend: BTreeMap::new(),
                    hint: None,
                });
            }
        };
        if record.state.is_alive() && !call.caller.is_passive {
            record = keeper::look(&dir).await?.unwrap_or(record);
        }
        let mut report = Report::unmeasured(Task::of(call, &record), &record);
        let log_path = record.log.newest_file().unwrap_or_else(|| record.log.dir.clone());
        report.task.log_path = Some(log_path.to_string_lossy().into_owned());
        report.task.measure(&record).await;
        report.hint = survivors_hint(&record).or_else(|| prompt::hint(&record));
        Ok(report)
    }
}

impl Report {
    /// All that the record and the log tell, without a look at any process.
    pub(crate) fn unmeasured(summary: Task, record: &Record) -> Self {
        let history = record.history.iter().take(HISTORY).rev().map(PastRun::from).collect();
        Self {
            legend: view::legend([&summary]),
            task: Details { history, ..Details::bare(summary) },
            output: output::excerpt(record, None, OUTPUT_LINES).text.unwrap_or_default(),
            hint: None,
        }
    }
}

impl Details {
    fn bare(summary: Task) -> Self {
        Self {
            summary,
            cpu_percent: None,
            memory_bytes: None,
            processes: None,
            log_path: None,
            history: Vec::new(),
        }
    }

    async fn measure(&mut self, record: &Record) {
        // A keeper in another pid namespace cannot be seen, and zeros would be a lie.
        let Some(members) = record.processes() else { return };
        let mut meter = Meter::start(&members);
        tokio::time::sleep(CPU_SAMPLE).await;
        let members = record.processes().unwrap_or_default();
        let usage = meter.read(&members);
        self.cpu_percent = Some((f64::from(usage.cpu_percent) * 10.0).round() / 10.0);
        (self.memory_bytes, self.processes) = (Some(usage.memory_bytes), Some(members.len()));
    }
}

fn survivors_hint(record: &Record) -> Option<String> {
    let survivors = record.survivors();
    let named: Vec<_> =
        survivors.iter().take(10).map(|it| format!("{} ({})", it.pid, it.name())).collect();
    (!named.is_empty()).then(|| {
        format!(
            "Still alive from this run: pid {}; task_stop or task_ensure ends them.",
            named.join(", ")
        )
    })
}
