//! The Chrome DevTools Protocol over a pipe: JSON messages that each end with a NUL.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
    task::spawn_local,
};

use crate::os::Socket;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the browser or its tab crashed")]
    Gone,
    #[error("{0}")]
    Refused(String),
}

pub struct Event {
    pub method: String,
    pub params: Value,
}

/// Ends when the tab or the browser is gone.
pub type Events = mpsc::UnboundedReceiver<Event>;

/// Sends commands to the browser itself, or to one of its tabs.
#[derive(Clone)]
pub struct Session {
    shared: Rc<Shared>,
    id: Option<String>,
}

struct Shared {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    is_open: Cell<bool>,
    last_id: Cell<u64>,
    calls: RefCell<HashMap<u64, Call>>,
    tabs: RefCell<HashMap<String, mpsc::UnboundedSender<Event>>>,
}

struct Call {
    session: Option<String>,
    answer: oneshot::Sender<Result<Value, Failure>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Incoming {
    id: Option<u64>,
    session_id: Option<String>,
    method: String,
    params: Value,
    result: Value,
    error: Option<Value>,
}

impl Session {
    /// The browser's own session. Needs a `LocalSet`.
    pub fn over(pipe: Socket) -> Self {
        let (reader, writer) = pipe.into_split();
        let (outgoing, queue) = mpsc::unbounded_channel();
        let shared = Rc::new(Shared {
            outgoing,
            is_open: Cell::new(true),
            last_id: Cell::default(),
            calls: RefCell::default(),
            tabs: RefCell::default(),
        });
        spawn_local(write_all(writer, queue));
        spawn_local(shared.clone().read_all(reader));
        Self { shared, id: None }
    }

    pub async fn attach(&self, target: &str) -> Result<(Self, Events), Failure> {
        let params = json!({"targetId": target, "flatten": true});
        let id = text(&self.call("Target.attachToTarget", params).await?["sessionId"]).to_owned();
        let (sender, events) = mpsc::unbounded_channel();
        self.shared.tabs.borrow_mut().insert(id.clone(), sender);
        Ok((Self { shared: self.shared.clone(), id: Some(id) }, events))
    }

    pub fn is_open(&self) -> bool {
        let has_tab = |id| self.shared.tabs.borrow().contains_key(id);
        self.shared.is_open.get() && self.id.as_ref().is_none_or(has_tab)
    }

    /// Treats the whole browser as gone from now on.
    pub fn abandon(&self) {
        self.shared.close_all();
    }

    /// Sends a command at once. Its answer need not be awaited.
    pub fn call(
        &self,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<Value, Failure>> + use<> {
        let (answer, answered) = oneshot::channel();
        if self.is_open() {
            let id = self.shared.last_id.get() + 1;
            self.shared.last_id.set(id);
            let mut message = json!({"id": id, "method": method, "params": params});
            if let Some(session) = &self.id {
                message["sessionId"] = session.as_str().into();
            }
            self.shared.calls.borrow_mut().insert(id, Call { session: self.id.clone(), answer });
            let _ = self.shared.outgoing.send(format!("{message}\0").into_bytes());
        }
        async { answered.await.unwrap_or(Err(Failure::Gone)) }
    }

    /// Sends a command whose answer does not matter.
    pub fn tell(&self, method: &str, params: Value) {
        drop(self.call(method, params));
    }
}

impl Shared {
    async fn read_all(self: Rc<Self>, pipe: impl AsyncRead + Unpin) {
        let mut messages = BufReader::with_capacity(64 << 10, pipe).split(0);
        while let Ok(Some(message)) = messages.next_segment().await {
            if let Some(message) = parse(&message) {
                self.deliver(message);
            }
        }
        self.close_all();
    }

    fn close_all(&self) {
        self.is_open.set(false);
        self.calls.take();
        self.tabs.take();
    }

    fn deliver(&self, Incoming { id, session_id, method, params, result, error }: Incoming) {
        if let Some(call) = id.and_then(|id| self.calls.borrow_mut().remove(&id)) {
            let refusal = error.map(|error| Failure::Refused(text(&error["message"]).into()));
            let _ = call.answer.send(refusal.map_or(Ok(result), Err));
        } else if method == "Target.detachedFromTarget" {
            self.close(text(&params["sessionId"]));
        } else if let Some(session) = session_id.filter(|_| id.is_none()) {
            if method == "Inspector.targetCrashed" {
                self.close(&session);
            } else if let Some(tab) = self.tabs.borrow().get(&session) {
                let _ = tab.send(Event { method, params });
            }
        }
    }

    fn close(&self, session: &str) {
        self.tabs.borrow_mut().remove(session);
        self.calls.borrow_mut().retain(|_, call| call.session.as_deref() != Some(session));
    }
}

/// A page's strings may hold half of a surrogate pair, which JSON allows and Rust does not.
fn parse(message: &[u8]) -> Option<Incoming> {
    serde_json::from_slice(message).ok().or_else(|| {
        let escapes = regex::Regex::new(r"\\\\|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})").ok()?;
        let message = String::from_utf8_lossy(message);
        let mended =
            escapes.replace_all(
                &message,
                |found: &regex::Captures| {
                    if found.get(1).is_some() { r"\ufffd" } else { r"\\" }
                },
            );
        serde_json::from_str(&mended).ok()
    })
}

async fn write_all(mut pipe: impl AsyncWrite + Unpin, mut queue: mpsc::UnboundedReceiver<Vec<u8>>) {
    while let Some(message) = queue.recv().await
        && pipe.write_all(&message).await.is_ok()
    {}
}

/// A string of a message, or nothing if it is missing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of an array in a message, or none if it is missing.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
