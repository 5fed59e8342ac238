//! The one way from a front end to the tasks.
//!
//! Every request goes through `dispatch`, which applies the policy, chooses this machine or a host
//! (`route`), and adds the other hosts' part where a request spans them. The two streams are
//! `follow` and `watch_board`, which adds `measurements` and `labels` to the list of `watch_tasks`.
//! The other files are the work that takes several operations.

mod dispatch;
mod feed;
mod follow;
mod groups;
mod guard;
mod guard_worker;
mod hosting;
mod labels;
mod measurements;
mod named_urls;
mod off_thread;
mod one_off;
mod reload;
mod resume;
mod route;
mod task_file;
mod terminal;
mod ticket;
mod up;
mod watch_board;
mod watch_tasks;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use follow::{Following, Subscription};
pub use guard::Guard;
pub use guard_worker::{ARGUMENT as GUARD_ARGUMENT, main as guard_main};
pub use hosting::{Hosted, answer_other_machine};
pub use named_urls::MayStart;
pub use off_thread::off_thread;
pub use task_file::{draft_task_file, write_task_file};
pub use terminal::Terminal;
pub use up::{Stack, StackTask};
pub use watch_board::BoardChanges;
pub use watch_tasks::Projects;

pub use crate::{
    access::{
        Audit, AuditEntry, Grant, Holder, Presence, Scope, TOKEN_PREFIX, Token, Tokens, random_hex,
    },
    config::{OAuth, Subject, json_schema as task_file_schema, secure_url},
    context::{Caller, Inbox, Options, Restrictions},
    doctor::{Finding, Level, examine},
    guard::{Action, Agent, Alert, Occasion},
    local::Serving,
    notices::{Conversation, EndNotice},
    store::ProxyRecord,
};
use crate::{
    api::{Answer, Operation, Place, Request, Stop, Stopped},
    context::{Call, Workspace},
    error::Result,
    notices,
    remote::RemoteTasks,
    task::Name,
};

/// Performs operations on the user's tasks. Any number may exist at once, in any processes.
#[derive(Clone)]
pub struct Supervisor(Arc<Workspace>);

impl Supervisor {
    /// Starts nothing and writes nothing.
    pub fn new(options: Options) -> Result<Self> {
        Workspace::open(options, Path::new(".")).map(Self)
    }

    /// Performs one request. Dropping the future ends the wait, never the task.
    pub async fn perform<O: Operation>(&self, request: O) -> Result<O::Answer> {
        self.perform_for(&Caller::default(), request).await
    }

    /// [`Supervisor::perform`], for a front end that knows who is asking.
    pub(crate) async fn perform_for<O: Operation>(
        &self,
        caller: &Caller,
        request: O,
    ) -> Result<O::Answer> {
        self.perform_any(caller, request.into()).await?.try_into()
    }

    pub(crate) async fn perform_any(&self, caller: &Caller, request: Request) -> Result<Answer> {
        dispatch::dispatch(&self.call_at(caller, request.place())?, request).await
    }

    /// Stops `names` as `request` says, dependants first.
    pub(crate) async fn stop_several(
        &self,
        caller: &Caller,
        names: &[String],
        request: Stop,
    ) -> Result<Stopped> {
        let call = &self.call_at(caller, &request.place)?;
        let names = match request.place.host() {
            Some(_) => names.iter().map(|it| it.parse()).collect::<Result<_>>()?,
            None => up::known_names(call, names).await?,
        };
        groups::stop(call, request, names, |it| Box::pin(dispatch::dispatch(call, it))).await
    }

    /// The notices that the caller has not had. `shown_error` is a fault of the task file that its
    /// answer already holds.
    pub(crate) fn notices(&self, caller: &Caller, shown_error: Option<&str>) -> Vec<String> {
        match (&caller.inbox, self.call(caller)) {
            (Some(inbox), Ok(call)) => notices::collect(&call, inbox, shown_error),
            _ => Vec::new(),
        }
    }

    /// What a client's hooks can tell the conversation `id`, which works in `cwd`.
    pub(crate) fn conversation(&self, id: String, cwd: Option<&str>) -> Result<Conversation> {
        let caller = Caller { is_passive: true, ..Caller::default() };
        Ok(Conversation::new(Call::new(&self.0, &caller, cwd)?, id))
    }

    /// Tells the guard what `agent` has done in the directory `cwd`.
    pub(crate) fn guard(&self, agent: Agent, cwd: &Path, action: &Action) -> Result<Guard> {
        let caller = Caller { is_passive: true, ..Caller::default() };
        Guard::after(&self.call(&caller)?, agent, cwd, action)
    }

    /// Refuses if the policy is read-only.
    pub(crate) fn permit_writing(&self, caller: &Caller) -> Result<()> {
        self.call(caller)?.policy()?.permit_writing()
    }

    /// The project of a call without `cwd`.
    pub(crate) fn project(&self) -> PathBuf {
        self.0.project_of(&self.0.own_directory())
    }

    /// The names that the project knows, without asking any host.
    pub(crate) fn task_names(&self) -> Result<BTreeSet<Name>> {
        let call = self.call(&Caller::default())?;
        let started = call.task_dirs()?.into_iter().filter_map(|dir| Some(dir.read().ok()??.name));
        let remote = RemoteTasks::of(&call).own().into_iter().map(|entry| entry.address.name);
        let declared = call.declarations().names().chain(call.declarations().file().groups.keys());
        Ok(declared.cloned().chain(started).chain(remote).collect())
    }

    /// `names`, with each group of the task file replaced by its members.
    pub(crate) fn without_groups(
        &self,
        caller: &Caller,
        place: &Place,
        names: &[String],
    ) -> Result<Vec<String>> {
        if place.host().is_some() {
            return Ok(names.to_vec());
        }
        Ok(self.call_at(caller, place)?.declarations().without_groups(names))
    }

    pub(crate) fn tokens(&self) -> Tokens {
        Tokens::beside(&self.0.folders.settings_file)
    }

    pub(crate) fn audit(&self) -> Audit {
        Audit::new(&self.0.store)
    }

    pub(crate) fn presence(&self) -> Presence {
        Presence::new(&self.0.store)
    }

    /// The OAuth issuer in the settings as they are now.
    pub(crate) fn oauth(&self) -> Result<Option<OAuth>> {
        Ok(self.0.settings()?.oauth)
    }

    fn call(&self, caller: &Caller) -> Result<Call> {
        Call::new(&self.0, caller, None)
    }

    fn call_at(&self, caller: &Caller, place: &Place) -> Result<Call> {
        Call::new(&self.0, caller, place.local_cwd())
    }
}
