//! Reading a record that has a state, a restart policy or some other value of a later version.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::{Definition, Origin, Record};
use crate::{
    logs::Log,
    os::Process,
    task::{Command, Kind, Name, Reason, Spec, State, Timestamp},
};

/// The fields to which no version can add a new kind of value. A record is written in one step,
/// so one that has all of these is not damaged.
#[derive(Deserialize)]
struct StableFields {
    name: Name,
    project: PathBuf,
    run: u32,
    started_at: Timestamp,
    process: Option<Process>,
    keeper: Option<Process>,
    log: Log,
    definition: Value,
}

/// `None` if `text` is no record of any version.
pub fn summary(text: &str) -> Option<Record> {
    let StableFields { name, project, run, started_at, process, keeper, log, definition } =
        serde_json::from_str(text).ok()?;
    let given = definition.get("spec")?;
    let spec = Spec {
        command: Command::deserialize(&given["command"]).ok()?,
        cwd: PathBuf::deserialize(&given["cwd"]).ok()?,
        kind: Kind::deserialize(&given["kind"]).unwrap_or(Kind::Service),
        ..Spec::default()
    };
    Some(Record {
        state: State::Unknown,
        reason: Some(Reason::LaterVersion),
        run,
        started_at,
        process,
        keeper,
        ..Record::new(name, project, log, Definition::inline(spec), Origin::default())
    })
}
