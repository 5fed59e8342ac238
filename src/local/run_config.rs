//! From a definition to what a keeper is told.

use indexmap::IndexSet;

use crate::{
    context::{Call, Desired, is_done_once},
    error::Result,
    keeper::{QueueConfig, RunConfig, TaskPorts},
    task::{Name, Spec},
};

/// The part that follows from the definition alone. It has no ports, and waits for nothing.
pub fn run_config(call: &Call, Desired { definition, env_files }: Desired) -> Result<RunConfig> {
    let (policy, declarations, spec) = (call.policy()?, call.declarations(), &definition.spec);
    let lender = spec.env_of.as_ref().and_then(|name| declarations.get(name));
    let mut upstream = declarations.upstream(lender.unwrap_or(spec));
    upstream.extend(spec.env_of.clone());
    Ok(RunConfig {
        port: None,
        env_files,
        needs: Vec::new(),
        upstream,
        task_ports: TaskPorts::default(),
        queue: policy.queues.of(spec).map(|(name, slots)| QueueConfig { name, slots }),
        log_limit: spec.log_limit.unwrap_or(u64::MAX).min(policy.limits.log_limit),
        retention: policy.retention(),
        definition,
    })
}

/// The direct dependencies of `spec`. A `once` job that is done gives way to its own.
pub fn dependencies_to_start(call: &Call, spec: &Spec) -> Vec<Name> {
    let (mut seen, mut names) = (IndexSet::<&Name>::from_iter(&spec.depends_on), Vec::new());
    let mut next = 0;
    while let Some(&name) = seen.get_index(next) {
        match call.declarations().get(name) {
            Some(job) if is_done_once(call, name) => seen.extend(&job.depends_on),
            _ => names.push(name.clone()),
        }
        next += 1;
    }
    names
}
