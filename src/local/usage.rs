//! How much processor time and memory a task uses.

use std::time::Duration;

use crate::{
    api::{Measured, Usage},
    os::{self, Meter, Process},
    store::Record,
};

/// Processor time is counted in hundredths of a second, so a shorter span gives mostly noise.
const SHORTEST_SPAN: Duration = Duration::from_millis(250);

/// Brings the usage in `measured` up to date. It is a rate, so the first call gives none.
pub fn measure_usage(record: &Record, measured: &mut Measured) {
    match (record.processes().filter(|it| os::can_measure(it)), &mut measured.meter) {
        (None, _) => (measured.usage, measured.meter) = (None, None),
        (Some(processes), None) => measured.meter = Some(Meter::start(&processes)),
        (Some(_), Some(meter)) if meter.age() < SHORTEST_SPAN => {}
        (Some(processes), Some(meter)) => measured.usage = Some(read(meter, &processes)),
    }
}

/// With the processor percentage to one decimal.
pub fn read(meter: &mut Meter, processes: &[Process]) -> Usage {
    let usage = meter.read(processes);
    let cpu_percent = (f64::from(usage.cpu_percent) * 10.0).round() / 10.0;
    Usage { cpu_percent, memory_bytes: usage.memory_bytes }
}
