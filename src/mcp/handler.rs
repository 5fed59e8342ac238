//! Answers one client's MCP messages, whatever carries them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, ContentBlock,
        GetTaskParams, GetTaskResult, Implementation, ListToolsResult, PaginatedRequestParams,
        ProgressNotificationParam, ProtocolVersion, ServerCapabilities, ServerConfig,
        UpdateTaskParams,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{tickets, tools};
use crate::{
    api::{Answer, EnsureStatus, Request, Wake, WakeRoute},
    error::{Error, Result, excerpt, nearest},
    supervisor::{Caller, Inbox, Supervisor, off_thread},
};

/// Some clients show a model only the first 512 characters, so the first paragraph stands alone.
const INSTRUCTIONS: &str = "\
Use these tools instead of the shell for any command that keeps running or takes long. Start a dev \
server, watcher or database with task_ensure {name, command}, never with &, nohup or a background \
shell: it reuses a running one and returns its URL or its error, so you need no sleep or curl. After \
an edit, task_check says whether the app broke. For a long build or test, use task_run, then \
task_wait. Stop with task_stop, never kill or pkill, which leave children or hit the user's programs.

Tasks outlive this session, and the user and other agents share them. task_list shows what already \
runs, and task_logs reads the output. For a task that tasks.toml declares, task_ensure {name} is \
enough and starts its dependencies too. In a result, hint says what to do next, and notices has news \
that you get only once.";

/// A quick call is over before its first progress notification is due.
const PROGRESS_DELAY: Duration = Duration::from_millis(200);
const PROGRESS_HEARTBEAT: Duration = Duration::from_secs(1);
const MAX_CONVERSATIONS: usize = 1000;

/// The server's side of one client, which may hold several conversations.
#[derive(Clone)]
pub struct Handler {
    pub(super) supervisor: Supervisor,
    /// Has each job wake the conversation that started it.
    pub(super) wake: Option<Wake>,
    /// The thread serves other clients too, so a call's file work must stay off it.
    shares_thread: bool,
    /// What holds for every call, whatever the request says.
    caller: Caller,
    inboxes: Arc<Mutex<Inboxes>>,
    pub(super) cancelled: tickets::Cancelled,
}

struct Inboxes {
    /// An inbox made when the server started. The first conversation gets it, and so hears of all
    /// that has happened since.
    first: Option<Inbox>,
    by_conversation: HashMap<Option<String>, Arc<Inbox>>,
}

impl Handler {
    pub fn new(supervisor: Supervisor, caller: Caller) -> Self {
        let inboxes = Inboxes { first: Some(Inbox::new()), by_conversation: HashMap::new() };
        Self {
            supervisor,
            wake: None,
            shares_thread: false,
            caller,
            inboxes: Arc::new(Mutex::new(inboxes)),
            cancelled: tickets::Cancelled::default(),
        }
    }

    /// The handler of one of a server's many clients.
    pub fn sharing_thread(supervisor: Supervisor, caller: Caller) -> Self {
        Self { shares_thread: true, ..Self::new(supervisor, caller) }
    }

    fn caller(&self, context: &RequestContext<RoleServer>) -> Caller {
        let meta =
            |key: &str| context.meta.get(key).and_then(Value::as_str).map(|it| excerpt(it, 200));
        let thread = meta("threadId");
        let wake = match self.wake {
            Some(wake) if thread.is_some() => WakeRoute::Keeper(wake),
            _ if supports_tasks(context) => WakeRoute::McpTask,
            _ => WakeRoute::None,
        };
        let conversation = thread.or_else(|| self.caller.conversation.clone());
        let mut inboxes = self.inboxes.lock().unwrap_or_else(PoisonError::into_inner);
        let Inboxes { first, by_conversation } = &mut *inboxes;
        if by_conversation.len() > MAX_CONVERSATIONS {
            by_conversation.clear();
        }
        let fresh = || Arc::new(first.take().unwrap_or_else(Inbox::new));
        let inbox = by_conversation.entry(conversation.clone()).or_insert_with(fresh).clone();
        Caller {
            conversation,
            tool_use: meta("claudecode/toolUseId"),
            wake,
            inbox: Some(inbox),
            ..self.caller.clone()
        }
    }

    /// The result as a tool gives it: one JSON object, as text and as structure.
    pub(super) fn result(&self, caller: &Caller, outcome: Result<Answer>) -> CallToolResult {
        let answer = match outcome {
            Ok(answer) => answer,
            Err(error) => {
                return CallToolResult::error(vec![ContentBlock::text(
                    json!({ "error": error }).to_string(),
                )]);
            }
        };
        let config_error =
            if let Answer::List(it) = &answer { it.config_error.as_deref() } else { None };
        let notices = self.supervisor.notices(caller, config_error);
        let has_failed = matches!(&answer, Answer::Ensure(it) if it.status == EnsureStatus::Failed);
        let mut answer = json!(answer);
        if !notices.is_empty() {
            answer["notices"] = notices.into();
        }
        match has_failed {
            true => CallToolResult::structured_error(answer),
            false => CallToolResult::structured(answer),
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("taskward", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::DESCRIPTIONS.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = tools::ALL.iter().find(|tool| tool.name == request.name) else {
            let likeliest =
                nearest(&request.name, tools::ALL.iter().map(|tool| tool.name)).unwrap_or_default();
            let message = format!(
                "there is no tool {:?}; did you mean {likeliest}?",
                excerpt(&request.name, 60)
            );
            return Err(ErrorData::invalid_params(message, None));
        };
        let mut caller = self.caller(&context);
        let request = match tool.request(request.arguments.unwrap_or_default()) {
            Ok(request) => request,
            Err(error) => return Ok(self.result(&caller, Err(error)).into()),
        };
        if supports_tasks(&context)
            && let Request::Wait(wait) = &request
            && let Some(task) = self.wait_as_task(wait, &caller).await
        {
            return Ok(CallToolResponse::Task(task));
        }
        let (progress, shown) = watch::channel(String::new());
        caller.progress = Some(progress);
        let (supervisor, performer) = (self.supervisor.clone(), caller.clone());
        let work = async move { supervisor.perform_any(&performer, request).await };
        // On its own task, so that a cancelled call leaves no start or stop half done.
        let work =
            if self.shares_thread { tokio::spawn(off_thread(work)) } else { tokio::spawn(work) };
        tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(ErrorData::internal_error("the call was cancelled", None)),
            outcome = work => {
                let outcome = outcome.unwrap_or_else(|bug| Err(Error::internal(format!("taskward has a bug: {bug}"))));
                Ok(self.result(&caller, outcome).into())
            }
            never = report_progress(&context, shown) => match never {},
        }
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        self.poll_task(&request.task_id, &self.caller(&context)).await.map(GetTaskResult::new)
    }

    /// Ends the wait. The job goes on.
    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.cancel_wait(request.task_id, &self.caller(&context)).await
    }

    /// A wait never asks for input, so there is nothing to take.
    async fn update_task(
        &self,
        _: UpdateTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }
}

/// An earlier protocol has no such result, whatever extensions its client declares.
fn supports_tasks(context: &RequestContext<RoleServer>) -> bool {
    context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28)
        && context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks())
}

/// Tells a client that asked for it what the call is waiting for, on each change and each second.
async fn report_progress(
    context: &RequestContext<RoleServer>,
    mut shown: watch::Receiver<String>,
) -> std::convert::Infallible {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let mut count = 0.0;
    loop {
        sleep(PROGRESS_DELAY).await;
        count += 1.0;
        let mut progress = ProgressNotificationParam::new(token.clone(), count);
        progress.message = Some(shown.borrow_and_update().clone()).filter(|text| !text.is_empty());
        let _ = context.peer.notify_progress(progress).await;
        let _ = tokio::time::timeout(PROGRESS_HEARTBEAT, shown.changed()).await;
    }
}
