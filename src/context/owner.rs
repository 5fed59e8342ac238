//! Whose a task is, where several checkouts use one folder of this machine.

use super::{Call, Desired};
use crate::{
    api::{Ensure, Stop},
    error::{Error, Result},
    store::Record,
    task::Spec,
};

/// Names who started the task, if that is another checkout than the caller's.
pub fn other_owner(call: &Call, record: &Record) -> Option<String> {
    let own = call.caller.remote.as_ref().and_then(|it| it.checkout.as_ref());
    let (source, declarations) = (record.definition.source.as_ref(), call.declarations());
    // This machine's own user and older versions name no checkout. Their task file stands for it.
    let is_from_other_file =
        || declarations.get(&record.name).is_some() && source != Some(&declarations.path);
    match (&record.origin.checkout, own) {
        (None, None) => None,
        (Some(owner), Some(own)) => (owner != own).then(|| owner.to_string()),
        _ if !is_from_other_file() => None,
        (Some(owner), None) => Some(owner.to_string()),
        (None, Some(_)) => Some(match source {
            Some(path) => format!("the task file {}", path.display()),
            None => "a command on the host".into(),
        }),
    }
}

/// Refuses to take the task that `owner` started for the `desired` one, unless they are the same.
pub fn require_same_definition(
    call: &Call,
    record: &Record,
    desired: &Desired,
    owner: &str,
) -> Result<()> {
    // Each checkout has its env files at other paths. `changes_from` compares their content.
    let comparable = |spec: &Spec| Spec {
        env_file: Vec::new(),
        optional_env_files: Vec::new(),
        description: None,
        command: record.spec().command.clone(),
        ..spec.clone()
    };
    let difference = match desired.changes_from(&record.definition).join(" and ") {
        keys if !keys.is_empty() => keys,
        _ if comparable(&desired.definition.spec) != comparable(record.spec()) => {
            "definition".into()
        }
        _ => return Ok(()),
    };
    let name = &record.name;
    Err(Error::invalid(format!(
        "{name} was started by {owner} with another {difference}, and is left as it is; give each \
         checkout its own folder on the host, or take {name} over by {} with force or by {}",
        call.tool::<Ensure>(),
        call.tool::<Stop>()
    )))
}
