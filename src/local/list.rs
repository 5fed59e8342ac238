//! Listing tasks from their files. A keeper is asked only if it could not write its own.

use std::{
    cmp::Reverse,
    collections::HashMap,
    mem,
    sync::{Arc, PoisonError},
};

use futures_util::future::join_all;

use crate::{
    api::{Hint, List, Listing, MAX_LISTED_ENDED, Task, legend},
    context::Call,
    error::Result,
    keeper,
    store::{Record, RecordReader, TaskDir},
    task::State,
    view::runs_elsewhere,
};

pub async fn list(call: &Call, request: &List) -> Result<Listing> {
    let records = Records::read(call, request)?;
    let unsaved = match records.may_be_outdated {
        true => UnsavedRecords::ask(call).await,
        false => UnsavedRecords::default(),
    };
    Ok(listing(call, request, records, StoppedTasks::OnlyIfDeclared, &unsaved))
}

/// For a view, from which a stopped task can be started again.
pub fn list_with_stopped(call: &Call, request: &List, unsaved: &UnsavedRecords) -> Result<Listing> {
    Ok(listing(call, request, Records::read(call, request)?, StoppedTasks::All, unsaved))
}

/// The records that keepers have and could not write, as on a full disk.
#[derive(Default, PartialEq)]
pub struct UnsavedRecords(Vec<Arc<Record>>);

impl UnsavedRecords {
    pub async fn ask(call: &Call) -> Self {
        let mut dirs = call.store().active_task_dirs().unwrap_or_default();
        dirs.retain(TaskDir::is_record_outdated);
        let records = join_all(dirs.iter().map(keeper::unsaved_record)).await;
        Self(records.into_iter().flatten().map(Arc::new).collect())
    }

    fn update(&self, written: &mut Arc<Record>) {
        let is_later =
            |it: &&Arc<Record>| it.keeper == written.keeper && it.revision > written.revision;
        if let Some(later) = self.0.iter().find(is_later) {
            *written = later.clone();
        }
    }
}

#[derive(PartialEq, Eq)]
enum StoppedTasks {
    OnlyIfDeclared,
    All,
}

/// The records that a list is made from, as they are written.
struct Records {
    own: Vec<Arc<Record>>,
    /// Those of other projects.
    others: Vec<Arc<Record>>,
    /// Names a record that cannot be read.
    hint: Option<Hint>,
    may_be_outdated: bool,
}

impl Records {
    fn read(call: &Call, request: &List) -> Result<Self> {
        let cache = || call.workspace.records.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut reader, mut hint) = (RecordReader::new(mem::take(&mut *cache())), None);
        let mut read = |dir: &TaskDir| match reader.read(dir) {
            Ok(record) => record,
            Err(_) if let Some(record) = dir.read_later_version() => Some(record.into()),
            Err(error) => {
                hint = Some(Hint::UnreadableTask(error));
                None
            }
        };
        let (own_dirs, mut other_dirs) = (call.task_dirs()?, Vec::new());
        if request.all && call.caller.confined_to.is_none() {
            for project in call.store().projects()?.into_iter().filter(|it| *it != call.state()) {
                other_dirs
                    .extend(project.task_dirs()?.into_iter().filter(|it| !own_dirs.contains(it)));
            }
        } else {
            other_dirs.extend(call.external_tasks()?.into_iter().map(|(dir, _)| dir));
        }
        let others = other_dirs.iter().filter_map(&mut read).collect();
        let own = own_dirs.iter().filter_map(&mut read).collect();
        let may_be_outdated = reader.has_met_outdated;
        *cache() = reader.into_cache();
        Ok(Self { own, others, hint, may_be_outdated })
    }
}

fn listing(
    call: &Call,
    request: &List,
    Records { mut own, mut others, mut hint, .. }: Records,
    stopped: StoppedTasks,
    unsaved: &UnsavedRecords,
) -> Listing {
    own.iter_mut().chain(&mut others).for_each(|record| unsaved.update(record));
    prune_expired(call, [&mut own, &mut others]);

    hint = hint.or_else(|| own.iter().find_map(|record| runs_elsewhere(record)));

    let declarations = call.declarations();
    // Of two records with one name, the live one comes last and so stands for the entry.
    own.sort_by_key(|record| record.state.is_active());
    let (declared, inline): (Vec<_>, Vec<_>) =
        own.into_iter().partition(|it| declarations.get(&it.name).is_some());
    let declared: HashMap<_, _> = declared.iter().map(|record| (&record.name, record)).collect();
    let entries = declarations.tasks().map(|(name, spec)| match declared.get(name) {
        Some(record) => Task::of(call, record),
        None => Task::declared(call, &call.project, name, spec),
    });

    others.extend(inline);
    if !request.all && !request.live && stopped == StoppedTasks::OnlyIfDeclared {
        let left_out = keep_recent(&mut others);
        hint = hint.or((left_out > 0).then_some(Hint::OlderTasksLeftOut(left_out)));
    }
    others.sort_by(|a, b| {
        (a.project != call.project, &a.project, &a.name).cmp(&(
            b.project != call.project,
            &b.project,
            &b.name,
        ))
    });
    let tasks = entries.chain(others.iter().map(|record| Task::of(call, record)));
    let tasks: Vec<_> = tasks.filter(|task| request.admits(task)).collect();
    let config_error = declarations.error.as_ref().map(|error| error.message.clone());
    let hint = hint.map(|hint| call.word(hint));
    Listing { legend: legend(&tasks), tasks, config_error, hint }
}

/// Removes expired tasks. Keepers do this as they exit, but days may pass in which none exits.
fn prune_expired(call: &Call, lists: [&mut Vec<Arc<Record>>; 2]) {
    let Ok(retention) = call.policy().map(|policy| policy.retention()) else { return };
    if lists.iter().any(|records| records.iter().any(|record| retention.has_expired(record)))
        && call.policy().is_ok_and(|policy| policy.permit_writing().is_ok())
    {
        let _ = call.store().prune(retention);
        lists
            .into_iter()
            .for_each(|records| records.retain(|record| !retention.has_expired(record)));
    }
}

/// Drops the stopped tasks and the oldest ended ones, and counts the latter.
fn keep_recent(records: &mut Vec<Arc<Record>>) -> usize {
    records.retain(|record| record.state != State::Stopped);
    records.sort_by_key(|record| Reverse((record.state.is_active(), record.started_at)));
    let shown = records.iter().filter(|record| record.state.is_active()).count() + MAX_LISTED_ENDED;
    records.drain(shown.min(records.len())..).count()
}
