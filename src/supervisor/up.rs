//! Bringing a whole project up.

use tokio::time::Instant;

use super::{
    Call, EnsureStatus, Ensured,
    converge::{Converged, Convergence, Wish},
    ensure,
    stop::Halt,
};
use crate::{
    error::{Error, Result},
    store::Overlay,
    task::Name,
};

/// The tasks that one `up` has set in motion, dependencies first.
pub struct Stack {
    pub members: Vec<Member>,
    /// The tasks that could not even be started.
    pub refusals: Vec<(Name, Error)>,
}

#[derive(Clone)]
pub struct Member(Converged);

impl Call {
    /// Starts `names`, or else every `autostart` task, with all that they depend on. Does not wait.
    pub(crate) async fn up(&self, names: &[String]) -> Result<Stack> {
        self.policy()?.permit_writing()?;
        let declarations = self.declarations();
        let mut wanted = names.iter().map(|name| name.parse()).collect::<Result<Vec<Name>>>()?;
        if wanted.is_empty() {
            if let Some(error) = &declarations.error {
                return Err(error.clone());
            }
            wanted.extend(
                declarations
                    .tasks()
                    .filter(|(_, spec)| spec.autostart)
                    .map(|(name, _)| name.clone()),
            );
            if wanted.is_empty() {
                let path = declarations.path.display();
                return Err(Error::config(match declarations.is_empty() {
                    true => {
                        format!("{path} is missing or declares no task; `taskward init` writes one")
                    }
                    false => format!("{path} has no autostart task; name the ones to start"),
                }));
            }
            self.state().mark_up()?;
        }
        let mut convergence = Convergence::new(self);
        let mut refusals = Vec::new();
        for name in wanted {
            let wish = Wish::Ensure { given: Overlay::default(), force: false };
            if let Err(error) = convergence.converge(&name, &wish).await {
                refusals.push((name, error));
            }
        }
        Ok(Stack { members: convergence.done.into_values().map(Member).collect(), refusals })
    }
}

impl Stack {
    /// Stops what this `up` started and nothing else, dependants first.
    pub async fn stop_own(&self, call: &Call) -> Result<Vec<Name>> {
        // Once someone else has started a task again, it is theirs.
        let is_own = |Member(member): &&Member| {
            let current = member.slot.read().ok().flatten();
            member.status == EnsureStatus::Started
                && current.is_some_and(|it| it.keeper == member.record.keeper)
        };
        let slots =
            self.members.iter().filter(is_own).map(|Member(member)| member.slot.clone()).collect();
        let mut halt = Halt::new(call, "stopped with the `up` that started it", None);
        halt.stop(slots).await?;
        Ok(halt.stopped)
    }
}

impl Member {
    pub fn name(&self) -> &Name {
        &self.0.record.name
    }

    /// What `task_ensure` would answer.
    pub async fn verdict(self, call: &Call, deadline: Instant) -> Result<Ensured> {
        ensure::verdict(call, self.0, deadline).await
    }
}
