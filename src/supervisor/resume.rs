//! Starting again the services that a shutdown or a crash of the machine took down.

use std::{collections::BTreeMap, path::PathBuf};

use super::{Caller, Supervisor, up::Stack};
use crate::{
    context::Call,
    error::{Error, Result},
    local::{Convergence, Intent},
    task::Name,
};

impl Supervisor {
    /// Starts the interrupted services of every project, or of `only`, each after those of them
    /// that it depends on. Starts nothing else, and does not wait.
    pub(crate) async fn resume(&self, caller: &Caller, only: Option<PathBuf>) -> Result<Stack> {
        let own_call = self.call(caller)?;
        own_call.policy()?.permit_writing()?;
        let mut interrupted = BTreeMap::<_, Vec<Name>>::new();
        for project in own_call.store().projects()? {
            let records = project.task_dirs()?.into_iter().filter_map(|dir| dir.read().ok()?);
            for record in records.filter(|it| it.is_resumable()) {
                if only.as_ref().is_none_or(|only| record.project == *only) {
                    // A task that came from `--config` must not get a namesake's entry in tasks.toml.
                    let task_file = record.definition.source.filter(|path| path.is_file());
                    interrupted.entry((record.project, task_file)).or_default().push(record.name);
                }
            }
        }
        let mut stack = Stack::empty(own_call);
        for ((project, task_file), mut names) in interrupted {
            let call = Call::new(&self.0.for_project(project, task_file), caller, None)?;
            names.sort_by_cached_key(|name| (call.declarations().depth(name), name.clone()));
            let mut convergence = Convergence::new(&call);
            convergence.skips_dependencies = true;
            for name in names {
                if let Err(error) = convergence.converge(&name, &Intent::Resume).await {
                    let message = format!("in {}: {error}", call.project.display());
                    stack.refusals.push((name, Error::new(error.code, message)));
                }
            }
            // No project counts as the caller's own, so each answer names its project.
            let mut reporter = call.clone();
            reporter.own_project = PathBuf::new();
            stack.add(&reporter, convergence.done.into_values());
        }
        Ok(stack)
    }
}
