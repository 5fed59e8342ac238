//! One task in detail, with its use of the machine.

use std::time::Duration;

use tokio::time::sleep;

use super::{ensure_hints::restart_hint, listeners, stalls, usage};
use crate::{
    api::{Details, Hint, Report, Status, Task, Usage},
    context::{Call, FoundTask},
    error::Result,
    keeper,
    os::Meter,
    store::Record,
    view::{awaits_input, missing_program},
};

/// Processor use is a rate, and so takes two samples.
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
    measure(&mut report.task, &record).await;
    report.hint = hint(call, &record)
        .or_else(|| restart_hint(&record))
        .or_else(|| listeners::hint(call, &record))
        .map(|hint| call.word(hint));
    Ok(report)
}

async fn measure(details: &mut Details, record: &Record) {
    let Some(processes) = record.processes() else { return };
    let mut meter = Meter::start(&processes);
    sleep(CPU_SAMPLE).await;
    let processes = record.processes().unwrap_or_default();
    let Usage { cpu_percent, memory_bytes } = usage::read(&mut meter, &processes);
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
