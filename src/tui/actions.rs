//! What a person does to a task: start, stop, restart, check, and type.

use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{message::Message, target::Target, up::SharedStack, workers::Workers};
use crate::{
    api::{Check, Ensure, Input, Status, Stop},
    error::Result,
    supervisor::{Supervisor, Terminal},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Start,
    Restart,
    Stop,
    Check,
}

impl Action {
    pub fn progress(self) -> &'static str {
        match self {
            Self::Start => "starting…",
            Self::Restart => "restarting…",
            Self::Stop => "stopping…",
            Self::Check => "checking…",
        }
    }
}

struct Outcome {
    /// Absent for input.
    of: Option<(Target, Action)>,
    message: Option<Message>,
}

pub struct Actions {
    supervisor: Supervisor,
    under_way: Vec<(Target, Action)>,
    changes: Workers<Outcome>,
    /// Unlike the changes, these may be given up.
    checks: Workers<Outcome>,
}

impl Actions {
    pub fn new(supervisor: Supervisor) -> Self {
        Self {
            supervisor,
            under_way: Vec::new(),
            changes: Workers::default(),
            checks: Workers::default(),
        }
    }

    /// Does nothing while the same action is under way, as when a key is held down. What a start
    /// starts becomes part of `stack`.
    pub fn begin(&mut self, target: Target, action: Action, stack: Option<SharedStack>) {
        if self.under_way.contains(&(target.clone(), action)) {
            return;
        }
        self.under_way.push((target.clone(), action));
        let supervisor = self.supervisor.clone();
        let workers = if action == Action::Check { &mut self.checks } else { &mut self.changes };
        workers.spawn(|outcomes| async move {
            let performed = match stack.filter(|_| action == Action::Start) {
                Some(stack) => stack.start(&supervisor, &target).await.map(|()| None),
                None => perform(&supervisor, &target, action).await,
            };
            let message = performed.unwrap_or_else(|error| Some(Message::refusal(&target, &error)));
            outcomes.send(Outcome { of: Some((target, action)), message }).await
        });
    }

    /// The latest action on the task that has not ended.
    pub fn under_way(&self, target: &Target) -> Option<Action> {
        self.under_way.iter().rfind(|(it, _)| it == target).map(|(_, action)| *action)
    }

    /// Sends what is typed, in order: to the task's terminal if it has one, and else as text.
    pub fn open_input(
        &mut self,
        target: Target,
        terminal: Option<Arc<Terminal>>,
    ) -> UnboundedSender<Vec<u8>> {
        let ((sender, mut typed), supervisor) = (unbounded_channel(), self.supervisor.clone());
        self.changes.spawn(|outcomes| async move {
            let (caller, status) = (target.caller(), Status::new(&target.name));
            let send = async {
                let mut parts = Vec::new();
                // What is typed during one round trip to a host goes together in the next.
                while typed.recv_many(&mut parts, 1024).await > 0 {
                    let bytes: Vec<u8> = std::mem::take(&mut parts).concat();
                    let sent = match &terminal {
                        Some(terminal) => terminal.send_keys(&bytes).await,
                        None => send_text(&supervisor, &target, &bytes).await,
                    };
                    if let Err(error) = sent {
                        let message = Some(Message::refusal(&target, &error));
                        let _ = outcomes.send(Outcome { of: None, message }).await;
                    }
                }
            };
            // A server that waits in a debugger fails its health check, and must not be restarted.
            tokio::select! { () = send => {}, () = supervisor.stay_attached(&caller, &status) => {} }
        });
        sender
    }

    /// Waits for an action to end, and gives what it has to say. Safe to cancel.
    pub async fn next(&mut self) -> Option<Message> {
        let outcome =
            tokio::select! { it = self.changes.next() => it, it = self.checks.next() => it };
        self.under_way.retain(|it| Some(it) != outcome.of.as_ref());
        outcome.message
    }

    /// The names of the tasks that are being started or stopped.
    pub fn changing(&self) -> Vec<&str> {
        let changes = self.under_way.iter().filter(|(_, action)| *action != Action::Check);
        changes.map(|(target, _)| target.name.as_str()).collect()
    }

    pub async fn finish(self) -> Vec<Message> {
        drop(self.checks);
        self.changes.finish().await.into_iter().filter_map(|outcome| outcome.message).collect()
    }
}

/// A start waits for no verdict, which the list will show.
async fn perform(
    supervisor: &Supervisor,
    target: &Target,
    action: Action,
) -> Result<Option<Message>> {
    let (caller, name) = (&target.caller(), &target.name);
    Ok(match action {
        Action::Start | Action::Restart => {
            let force = action == Action::Restart;
            let request = Ensure { wait_secs: Some(0.0), force, ..Ensure::new(name) };
            let hint = supervisor.perform_for(caller, request).await?.hint_for_view();
            let message = hint.map(|hint| Message::hint(target, &hint).passing());
            message.map(|message| Message { about: Some(target.clone()), ..message })
        }
        Action::Stop => {
            let hint = supervisor.perform_for(caller, Stop::new(name)).await?.hint;
            hint.map(|hint| Message::hint(target, &hint))
        }
        Action::Check => {
            let checked = supervisor.perform_for(caller, Check::new(name)).await?;
            Some(Message::verdict(target, &checked))
        }
    })
}

async fn send_text(supervisor: &Supervisor, target: &Target, text: &[u8]) -> Result<()> {
    let input = Input::new(&target.name, String::from_utf8_lossy(text));
    supervisor
        .perform_for(&target.caller(), Input { wait_secs: Some(0.0), ..input })
        .await
        .map(drop)
}
