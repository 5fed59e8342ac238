//! What to say of a task in another container, which shares this home folder.

use crate::{api::Hint, store::Record};

/// For a live task whose ports and processes are not those of the caller's container.
pub fn runs_elsewhere(record: &Record) -> Option<Hint> {
    let site =
        record.site.as_ref().filter(|it| record.state.is_alive() && it.has_other_network())?;
    Some(Hint::RunsElsewhere { task: record.name.clone(), host_name: site.other_name() })
}

/// For a task whose log is in a folder that only its own container has.
pub fn logs_elsewhere(record: &Record) -> Option<Hint> {
    let site =
        record.site.as_ref().filter(|it| it.has_other_files() && !record.log.dir.exists())?;
    Some(Hint::LogsElsewhere { host_name: site.other_name() })
}
