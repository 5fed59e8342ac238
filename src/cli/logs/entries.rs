//! Batches of output as the entries that are printed, in the order of their times.

use bytesize::ByteSize;

use crate::{
    api::{Batch, Task},
    task::Timestamp,
};

pub struct Entry {
    pub name: String,
    pub at: Timestamp,
    pub content: Content,
}

pub enum Content {
    Line(String),
    /// A later line gives it again, whole.
    Unfinished(String),
    State(Box<Task>),
    /// About the output, such as that some is missing.
    Remark(String),
}

pub fn entries(batches: Vec<Batch>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for Batch { page, lines, states, .. } in batches {
        let mut add = |at, content| entries.push(Entry { name: page.name.clone(), at, content });
        let mut at = lines.first().map_or_else(Timestamp::now, |line| line.at);
        let gap =
            page.skipped_bytes.map(|bytes| format!("{} is no longer on disk", ByteSize(bytes)));
        let cut = page.truncated.then(|| "some output is cut or left out".to_owned());
        for remark in [gap, cut, page.hint.clone()].into_iter().flatten() {
            add(at, Content::Remark(remark));
        }
        for line in &lines {
            // Sorting must never swap two lines of one task, whatever the clock did.
            at = at.max(line.at);
            add(at, Content::Line(line.text.clone()));
        }
        for task in states {
            let ended_at = task.ended_at.clone().and_then(|at| at.try_into().ok());
            // A host's shell gives whole seconds, and its end must still follow its lines.
            let own_lines = lines.iter().filter(|line| line.run <= task.run).map(|line| line.at);
            let at = own_lines.fold(ended_at.unwrap_or_else(Timestamp::now), Ord::max);
            add(at, Content::State(task.into()));
        }
    }
    entries.sort_by_key(|entry| entry.at);
    entries
}
