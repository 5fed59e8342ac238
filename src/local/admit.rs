//! What a task needs before it may start: the policy's consent, room under the limit of live
//! tasks, a port and a log.

use crate::{
    context::{Call, canonical_directory},
    error::{Error, ErrorCode, Result, excerpt},
    logs::Log,
    os::{self, Process},
    store::{Admission, Definition, PortRefusal, Record, TaskDir, TaskLock},
    task::{Port, Spec},
};

/// Refuses a start that the policy forbids, or that could only fail.
pub fn check(call: &Call, definition: &Definition) -> Result<()> {
    let policy = call.policy()?;
    if definition.source.is_none() {
        policy.permit_undeclared("a task that the task file does not declare")?;
    }
    if definition.overlay.alters_commands() {
        policy
            .permit_undeclared("what an earlier call changed in this task, until it is stopped")?;
    }
    policy.permit_commands(&definition.spec)?;
    canonical_directory(&definition.spec.cwd).map(drop)
}

/// The port and the log of the task's next run, which asks for the port `wanted`.
pub async fn admit(
    call: &Call,
    lock: &TaskLock,
    spec: &Spec,
    wanted: Option<Port>,
    last: Option<&Record>,
) -> Result<(Option<u16>, Log)> {
    let dir = lock.task_dir();
    let running = last.filter(|record| record.state.is_active());
    // An earlier copy may hold the port. The keeper ends that copy, and then looks at the port again.
    let has_earlier_copy = wanted.is_some()
        && running.is_none()
        && (dir.claimant(&call.project).is_some()
            || last.is_some_and(|it| !it.survivors().is_empty()));
    let admission = lock.admission().await?;
    if running.is_none() {
        admission.count_as_live(call.policy()?.limits.live_tasks)?;
    }
    let had_auto_port = |it: &&Record| {
        it.spec().port == Some(Port::Auto) || (it.port.is_some() && it.port == dir.reserved_port())
    };
    let port = match wanted {
        None => Ok(None),
        Some(Port::Auto) => match running.filter(had_auto_port) {
            Some(running) => Ok(running.port),
            None => {
                let last = last.filter(had_auto_port).and_then(|it| it.port);
                match last.filter(|&port| has_earlier_copy && admission.is_claimant_of(port)) {
                    Some(port) => Ok(Some(port)),
                    None => Ok(Some(admission.claim_any_port(last)?)),
                }
            }
        },
        Some(Port::Fixed(port)) if has_earlier_copy => {
            Ok(admission.record_claim(port).map(|()| Some(port))?)
        }
        Some(Port::Fixed(port)) => {
            claim(&admission, spec, port, running)?.map(|()| Some(port)).map_err(|it| (port, it))
        }
    };
    let log = log_for(call, dir, last)?;
    // Naming a holder scans the machine, which nobody else should wait for.
    drop(admission);
    let port = port.map_err(|(port, refusal)| port_in_use(call, spec, port, refusal))?;
    call.declarations().remember(&call.state())?;
    if call.project != call.own_project {
        call.store().project(&call.own_project).add_external(dir)?;
    }
    Ok((port, log))
}

fn claim(
    admission: &Admission,
    spec: &Spec,
    port: u16,
    running: Option<&Record>,
) -> Result<Result<(), PortRefusal>> {
    // The run that is about to be stopped may be the holder. The keeper looks again after that.
    match running.is_some_and(|it| it.port == Some(port) || it.ports.contains(&port)) {
        true => admission.record_claim(port).map(Ok),
        false => admission.claim_port(port, &spec.addresses_for(port)),
    }
}

/// A task keeps its log, and so its cursors, unless the folder is no longer ours to use.
fn log_for(call: &Call, dir: &TaskDir, last: Option<&Record>) -> Result<Log> {
    let log = last.map(|record| record.log.clone());
    if let Some(log) =
        log.clone().filter(|log| log.dir.parent().is_some_and(os::files::is_private_dir))
    {
        return Ok(log);
    }
    let dir = call.workspace.log_root()?.join(dir.id());
    Ok(Log { dir, id: log.map_or_else(|| os::random() as u32, |log| log.id) })
}

fn port_in_use(call: &Call, spec: &Spec, port: u16, refusal: PortRefusal) -> Error {
    let process = os::port_holder(port, &spec.addresses_for(port));
    let task = match refusal {
        PortRefusal::Reserved(dir) => dir.read().ok().flatten(),
        PortRefusal::Bound => process.as_ref().and_then(|process| task_of(call, process)),
    };
    let is_hidden = call
        .caller
        .confined_to
        .as_ref()
        .is_some_and(|own| task.as_ref().is_none_or(|it| it.project != *own));
    let holder = match (task, process) {
        _ if is_hidden => "something outside this project".into(),
        (Some(task), _) => format!("the task {} of {}", task.name, task.project.display()),
        (None, Some(process)) => {
            format!(
                "pid {} ({}), which is not a task",
                process.pid,
                excerpt(&process.command_line(), 160)
            )
        }
        (None, None) => "a process that this user cannot see".into(),
    };
    let message =
        format!("port {port} is in use by {holder}; choose another port, or 0 for a free one");
    Error::new(ErrorCode::PortInUse, message)
}

/// The live task that `process` is part of.
fn task_of(call: &Call, process: &Process) -> Option<Record> {
    let dirs = call.store().active_task_dirs().ok()?;
    let records: Vec<_> = dirs.iter().filter_map(|dir| dir.read().ok()?).collect();
    let keeper_of = |pid| {
        let keeper = Process::of(pid)?;
        records.iter().find(|record| record.keeper.as_ref() == Some(&keeper))
    };
    process.ancestors().into_iter().find_map(keeper_of).cloned()
}
