//! The requests of one page: which have failed, and which are worth waiting for.

use std::{collections::HashMap, time::Duration};

use indexmap::IndexMap;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    cdp::text,
    faults::RawFault,
    origins::{Origins, path_of, without_query},
    report::FaultKind,
    stack::{Frame, call_frames},
};

/// How long the page waits for a third party or a socket, and for the rest of a body.
const THIRD_PARTY_TIME: Duration = Duration::from_secs(2);
const BODY_TIME: Duration = Duration::from_millis(300);
/// A path that has been answered this often is polled, even if its query changes.
const POLLED_AFTER: usize = 4;

/// Parts of URLs that are neither waited for nor judged: icons, and dev servers' own channels.
const IGNORED: [&str; 7] = [
    "/favicon.",
    "/apple-touch-icon",
    "/__nextjs",
    "/__nuxt_devtools__",
    "/__webpack_hmr",
    "/__vite_ping",
    "/sockjs-node",
];
/// Parts of URLs that a server answers only when it has news.
const LONG_POLLS: [&str; 5] =
    ["transport=polling", "longpoll", "long-poll", "/poll", "/livereload"];

#[derive(Default)]
pub struct Network {
    open: HashMap<String, Request>,
    /// How often each request was answered, by its full identity and by its name.
    repeats: HashMap<String, usize>,
    /// The URLs of the scripts that were requested, with no query.
    scripts: Vec<String>,
    /// The last status of each request to the project's servers, or else its 5xx.
    pub answered: IndexMap<String, u16>,
    /// A third party's script that did not load.
    pub missing_script: Option<String>,
    /// Vite has bundled the dependencies anew, so the page must be loaded again.
    pub is_outdated: bool,
    /// When something last happened that the page may react to.
    pub active_at: Option<Instant>,
}

struct Request {
    url: String,
    /// Such as `GET /api/items`.
    name: String,
    /// The method, the whole URL and the body.
    identity: String,
    role: Role,
    is_own: bool,
    is_awaited: bool,
    initiator: Vec<Frame>,
    sent_at: Instant,
    /// When its headers came, or the last part of its body.
    heard_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Document,
    Script,
    Data,
    Socket,
    /// An image, a font or a style sheet. The load event covers these.
    Other,
}

impl Network {
    /// Takes in an event of the `Network` domain, and gives the fault that it shows.
    pub fn observe(&mut self, event: &str, params: &Value, origins: &Origins) -> Option<RawFault> {
        let id = text(&params["requestId"]);
        let (mut fault, mut is_over) = (None, false);
        match event {
            "requestWillBeSent" | "webSocketCreated" => self.begin(id, params, origins),
            "responseReceived" => fault = self.answer(id, &params["response"]),
            "dataReceived" => self.open.get_mut(id)?.heard_at = Some(Instant::now()),
            "loadingFailed" => (fault, is_over) = (self.open.get(id)?.failure(params), true),
            "loadingFinished" | "webSocketHandshakeResponseReceived" | "webSocketClosed" => {
                is_over = true;
            }
            _ => return None,
        }
        if self.open.get(id).is_some_and(|request| request.is_awaited) {
            self.active_at = Some(Instant::now());
        }
        let has_failed = (event == "loadingFailed" && params["canceled"] != true)
            || params["response"]["status"].as_u64() >= Some(400);
        let script = self.open.get(id).filter(|it| it.role == Role::Script && !it.is_own);
        if let Some(script) = script.filter(|_| has_failed) {
            self.missing_script.get_or_insert_with(|| without_query(&script.url).into());
        }
        if is_over {
            self.open.remove(id);
        }
        fault.map(|fault| fault.with_id(id))
    }

    fn begin(&mut self, id: &str, params: &Value, origins: &Origins) {
        let request = &params["request"];
        let url = request["url"].as_str().unwrap_or(text(&params["url"]));
        let role = match params["type"].as_str() {
            // A worker's script ends in the worker's own session, so we would wait for ever.
            Some("Script") if params["loaderId"] == "" => Role::Other,
            Some("Document") => Role::Document,
            Some("Script") => Role::Script,
            Some("Fetch" | "XHR") => Role::Data,
            None if url.starts_with("ws") => Role::Socket,
            _ => Role::Other,
        };
        if IGNORED.iter().any(|part| url.contains(part)) {
            return;
        }
        let method = text(&request["method"]);
        let name = format!("{method} {}", path_of(url));
        let identity = format!("{method} {url} {}", text(&request["postData"]));
        let is_polling = || {
            self.repeats.contains_key(&identity)
                || self.repeats.get(&name).is_some_and(|&count| count >= POLLED_AFTER)
                || LONG_POLLS.iter().any(|part| is_word_in(part, url))
                || request["headers"].to_string().contains("\"text/event-stream\"")
        };
        let is_awaited = role != Role::Other && !(role == Role::Data && is_polling());
        if role == Role::Script {
            self.scripts.push(without_query(url).into());
        }
        let mut initiator = call_frames(&params["initiator"]["stack"]);
        initiator.extend(Frame::at(text(&params["initiator"]["url"]), &params["initiator"]));
        initiator.retain(|frame| !origins.is_third_party(&frame.url));
        let request = Request {
            url: url.into(),
            name,
            identity,
            role,
            is_own: origins.is_own(url),
            is_awaited,
            initiator,
            sent_at: Instant::now(),
            heard_at: None,
        };
        self.open.insert(id.into(), request);
    }

    fn answer(&mut self, id: &str, response: &Value) -> Option<RawFault> {
        let request = self.open.get_mut(id)?;
        let status = response["status"].as_u64().and_then(|it| u16::try_from(it).ok())?;
        request.heard_at = Some(Instant::now());
        request.is_awaited &= response["mimeType"] != "text/event-stream";
        for key in [&request.identity, &request.name] {
            *self.repeats.entry(key.clone()).or_default() += 1;
        }
        if !request.is_own {
            return None;
        }
        self.is_outdated |= status == 504 && text(&response["statusText"]).starts_with("Outdated");
        let known = self.answered.entry(request.name.clone()).or_insert(status);
        if *known < 500 || request.role == Role::Document {
            *known = status;
        }
        let answered = format!("{} answered {status}", request.name);
        match request.role {
            Role::Script if status >= 400 => Some(request.script_failed(&answered)),
            // A server that answers any unknown path with its index page does this.
            Role::Script if response["mimeType"] == "text/html" => {
                Some(request.script_failed(&format!("{answered} with HTML, not a script")))
            }
            _ if status >= 500 => {
                let kind = FaultKind::ServerError { request: request.name.clone(), status };
                Some(RawFault::new(kind, &answered, Vec::new()))
            }
            _ => None,
        }
    }

    /// Forgets the requests of a document that another has replaced, since their ends never come.
    pub fn leave_document(&mut self, next_document: &str) {
        self.open.retain(|id, _| id == next_document);
        self.repeats.clear();
        self.scripts.clear();
        self.is_outdated = false;
    }

    pub fn forget_answers_but(&mut self, document: &str) {
        let kept = self.open.get(document).map(|request| &request.name);
        self.answered.retain(|name, _| Some(name) == kept);
    }

    pub fn has_requested_script(&self, url: &str) -> bool {
        self.scripts.iter().any(|script| script == without_query(url))
    }

    /// Whether the project's servers still owe the page a document or a script.
    pub fn is_loading_code(&self) -> bool {
        let is_code = |it: &Request| matches!(it.role, Role::Document | Role::Script);
        self.open.values().any(|it| it.is_own && it.is_awaited && is_code(it))
    }

    /// The requests to the project's servers that are waited for and have no answer yet.
    pub fn unanswered(&self) -> impl Iterator<Item = (&str, Duration)> {
        let open = self.open.values().filter(|it| it.is_own && it.is_awaited);
        open.filter(|it| it.heard_at.is_none()).map(|it| (&*it.name, it.sent_at.elapsed()))
    }

    /// Whether something is on its way that the page can do without, and may still react to.
    pub fn expects_more(&self) -> bool {
        self.open.values().filter(|it| it.is_awaited).any(|it| match it.heard_at {
            Some(heard_at) => heard_at.elapsed() < BODY_TIME,
            None => it.sent_at.elapsed() < THIRD_PARTY_TIME,
        })
    }
}

impl Request {
    fn failure(&self, params: &Value) -> Option<RawFault> {
        let is_fault = self.is_own && self.role == Role::Script && params["canceled"] != true;
        let causes = [&params["corsErrorStatus"]["corsError"], &params["blockedReason"]];
        let cause =
            causes.into_iter().find_map(Value::as_str).unwrap_or(text(&params["errorText"]));
        is_fault.then(|| self.script_failed(&format!("{} failed: {cause}", self.name)))
    }

    fn script_failed(&self, message: &str) -> RawFault {
        let frames = [Frame::whole_file(&self.url)].into_iter().chain(self.initiator.clone());
        RawFault::new(FaultKind::ScriptFailed, message, frames.collect())
    }
}

/// `/poll` is in `/api/poll?since=1`, and not in `/api/polls`.
fn is_word_in(part: &str, url: &str) -> bool {
    url.split(part)
        .skip(1)
        .any(|rest| rest.starts_with("ing") || !rest.starts_with(char::is_alphabetic))
}
