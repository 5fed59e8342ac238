//! The ports that a task is told of: those of every entry that declares one, running or not.

use std::collections::BTreeMap;

use crate::{
    config,
    context::{Call, Desired},
    error::Result,
    keeper::TaskPorts,
    task::{Name, Port},
};

/// Looks each port up once, however many tasks a call starts.
#[derive(Default)]
pub struct PortLookup {
    /// The ports of the tasks that the call has started, or is starting.
    admitted: BTreeMap<Name, Option<u16>>,
    others: BTreeMap<Name, Option<u16>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// The definition refers to the port, so it must be right or the start refused.
    Named,
    /// A program may read it. Another entry's fault must not keep this task from starting.
    Possible,
}

impl PortLookup {
    /// For the task `name`, which has just been given `port`.
    pub async fn for_start(
        &mut self,
        call: &Call,
        name: &Name,
        port: Option<u16>,
        desired: &Desired,
    ) -> Result<TaskPorts> {
        self.admitted.insert(name.clone(), port);
        let mut ports = self.for_task(call, desired).await?;
        ports.named.retain(|other| other != name);
        Ok(ports)
    }

    pub async fn for_task(&mut self, call: &Call, desired: &Desired) -> Result<TaskPorts> {
        let (file, spec) = (call.declarations().file(), &desired.definition.spec);
        let named = file.named_ports(spec, &desired.env_files);
        let mut all = BTreeMap::new();
        for name in file.tasks_with_port(None) {
            let port = match self.others.get(name) {
                _ if let Some(port) = self.admitted.get(name) => *port,
                _ if named.contains(name) => port_of(call, name, Need::Named).await?,
                Some(port) => *port,
                None => port_of(call, name, Need::Possible).await.unwrap_or_default(),
            };
            self.others.insert(name.clone(), port);
            all.extend(port.map(|port| (name.clone(), port)));
        }
        let borrowed = match &spec.env_of {
            Some(name) => port_of(call, name, Need::Named).await?,
            None => None,
        };
        all.extend(spec.env_of.clone().zip(borrowed));
        Ok(TaskPorts { all, named, borrowed })
    }
}

/// The `PORT` of the task's current run, or else of its next.
async fn port_of(call: &Call, name: &Name, need: Need) -> Result<Option<u16>> {
    let (declarations, dir) = (call.declarations(), call.task_dir_for_start(name));
    let record = dir.read().ok().flatten();
    let Some(entry) = declarations.get(name) else { return Ok(record.and_then(|it| it.port)) };
    if let Some(live) = record.filter(|it| it.state.is_active())
        && (live.definition.overlay.port.is_some()
            || (live.spec().port, &live.spec().port_template) == (entry.port, &entry.port_template))
    {
        return Ok(live.port);
    }
    let mut env_files = Vec::new();
    if entry.port_template.is_some() {
        env_files = declarations.env_files(entry)?;
        if need == Need::Possible && entry.env_file.iter().any(|path| declarations.is_pipe(path)) {
            return Ok(None);
        }
        declarations.read_pipes(entry, &mut env_files).await?;
    }
    Ok(match (config::wanted_port(name, entry, &env_files)?, dir.reserved_port()) {
        (None, _) => None,
        (Some(Port::Fixed(port)), _) => Some(port),
        (Some(Port::Auto), Some(port)) if need == Need::Possible => Some(port),
        // This also finds out whether another program has taken the port meanwhile.
        (Some(Port::Auto), _) => Some(dir.reserve_port().await?),
    })
}
