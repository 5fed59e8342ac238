//! One task in detail, with its use of the machine.

use std::time::Duration;

use tokio::time::sleep;

use super::{ensure_hints::restart_hint, listeners, stalls, usage};
use crate::{
    api::{Details, Hint, Report, Status, Task, Usage},
    context::{Call, FoundTask},
    error::Result,
    keeper,
    os::{self, Meter},
    store::{Record, TaskDir},
    view::{awaits_input, missing_program},
};

/// A rate since a reading of at most this age counts as the present one.
const RECENT: Duration = Duration::from_millis(1500);
const IDLE_PERCENT: f64 = 5.0;
/// The time between two readings, where the keeper has no earlier one that will do.
const CPU_SAMPLE: Duration = Duration::from_millis(40);
const MAX_SURVIVORS_NAMED: usize = 10;

pub async fn status(call: &Call, request: &Status) -> Result<Report> {
    let (dir, mut record) = match call.find(&request.name).await? {
        FoundTask::Started(dir, record) => (dir, *record),
        FoundTask::Declared(name, spec) => {
            return Ok(Report::of(Task::declared(call, &call.project, &name, &spec), None));
        }
    };
    if record.state.is_alive() && !call.caller.is_passive {
        record = keeper::look(&dir).await?.unwrap_or(record);
    }
    let mut report = Report::of(Task::of(call, &record), Some(&record));
    let log_path = record.log.newest_file().unwrap_or_else(|| record.log.dir.clone());
    report.task.log_path = Some(log_path.to_string_lossy().into_owned());
    measure(&mut report.task, &dir, &record).await;
    report.hint = hint(call, &record)
        .or_else(|| restart_hint(&record))
        .or_else(|| listeners::hint(call, &record))
        .map(|hint| call.word(hint));
    Ok(report)
}

async fn measure(details: &mut Details, dir: &TaskDir, record: &Record) {
    let Some(mut processes) = record.processes() else { return };
    if !os::can_measure(&processes) {
        details.processes = Some(processes.len());
        return;
    }
    let since_baseline = keeper::cpu_baseline(dir).await.and_then(|mut meter| {
        let is_recent = meter.age() < RECENT;
        let usage = usage::read(&mut meter, &processes);
        // An idle task is seldom read, and a long span would hide work that has only just begun.
        let is_still_idle = || usage.cpu_percent < IDLE_PERCENT && !os::any_runnable(&processes);
        (is_recent || is_still_idle()).then_some(usage)
    });
    let Usage { cpu_percent, memory_bytes } = match since_baseline {
        Some(usage) => usage,
        None => {
            let mut meter = Meter::start(&processes);
            sleep(CPU_SAMPLE).await;
            processes = record.processes().unwrap_or_default();
            usage::read(&mut meter, &processes)
        }
    };
    (details.cpu_percent, details.memory_bytes) = (Some(cpu_percent), Some(memory_bytes));
    details.processes = Some(processes.len());
}

fn hint(call: &Call, record: &Record) -> Option<Hint> {
    let survivors = record.survivors();
    if survivors.is_empty() {
        let stall = stalls::hint(call, record, record.target_run());
        return stall.or_else(|| awaits_input(record)).or_else(|| missing_program(record, &[]));
    }
    let named = survivors.iter().take(MAX_SURVIVORS_NAMED).map(|it| (it.pid, it.name()));
    Some(Hint::Survivors(named.collect()))
}
