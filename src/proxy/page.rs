//! What the proxy itself answers: a page for a browser, and plain text for any other client.

use std::{convert::Infallible, fmt::Display};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Response, StatusCode,
    body::{Bytes, Frame},
    header::HeaderValue,
};

use super::guard::{self, Sender};
use crate::{
    api::Task,
    error::{Error, ErrorCode},
    http::Url,
    task::State,
};

/// The empty icon keeps the browser from a second request, which would start a failed task again.
const HEAD: &str = concat!(
    "<!doctype html><html lang=en><meta name=viewport content=\"width=device-width\">",
    "<link rel=icon href=\"data:,\"><style>",
    include_str!("page.css"),
    "</style>"
);
/// The content policy below allows this script by its hash. A `Refresh` would only scroll if the URL
/// has a fragment.
const RELOAD: &str = "<script>location.reload()</script>";
const HEADERS: [(&str, &str); 3] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; \
         script-src 'sha256-9gOBGqEQINNDuds+tkXbNzih6klbz+KeCyxEj4KRLeM='",
    ),
];

pub type PageBody = UnsyncBoxBody<Bytes, Infallible>;

pub struct Page {
    status: StatusCode,
    title: String,
    message: String,
    /// The task's last lines, or an error that may quote them.
    details: String,
    ending: Ending,
}

enum Ending {
    None,
    /// A link to the same URL, with this text.
    Link(&'static str),
    Progress(BoxStream<'static, Step>),
}

/// What becomes of a start while its page is being sent.
pub enum Step {
    Waiting(String),
    Ready,
    Failed(Page),
}

#[derive(Clone, Copy)]
pub enum Format {
    Html,
    Text,
}

impl Format {
    pub fn of(headers: &HeaderMap) -> Self {
        if guard::accepts(headers, "text/html") { Self::Html } else { Self::Text }
    }
}

impl Page {
    fn new(status: StatusCode, title: String, message: impl Into<String>) -> Self {
        Self {
            status,
            title,
            message: message.into(),
            details: String::new(),
            ending: Ending::None,
        }
    }

    /// It names no task, since the page of any site may be reading it under a rebound name.
    pub fn unknown_host() -> Self {
        let message =
            "A task is at TASK-FOLDER.localhost. `taskward proxy status` lists the names.";
        Self::new(StatusCode::NOT_FOUND, "This host name is no task's".into(), message)
    }

    pub fn forwarding_loop(label: &str) -> Self {
        let message = "A task passes it back to the proxy with its own name as the Host. Make that \
                       task's proxy change the Host, as `changeOrigin: true` does in Vite.";
        Self::new(StatusCode::LOOP_DETECTED, format!("A request to {label} is in a loop"), message)
    }

    pub fn no_answer(label: &str, cause: &dyn Display) -> Self {
        let message = format!("The request failed: {cause}. `taskward logs` may show why.");
        Self::new(StatusCode::BAD_GATEWAY, format!("{label} did not answer"), message)
    }

    pub fn needs_tls(label: &str, url: &Url) -> Self {
        let message = format!("The proxy speaks no TLS. Use {}.", url.origin());
        Self::new(StatusCode::BAD_GATEWAY, format!("{label} serves HTTPS"), message)
    }

    pub fn not_started(label: &str, sender: Sender) -> Self {
        let (status, message) = match sender {
            Sender::ReconnectingPage => (
                StatusCode::SERVICE_UNAVAILABLE,
                "A page's WebSocket or event stream starts no task. Reload the page.",
            ),
            _ => (StatusCode::FORBIDDEN, "A request from another site starts no task."),
        };
        let page = Self::new(status, format!("{label} is not running"), message);
        Self { ending: Ending::Link("Start it"), ..page }
    }

    pub fn refusal(label: &str, error: Error) -> Self {
        let status = match error.code {
            ErrorCode::NotFound => StatusCode::NOT_FOUND,
            ErrorCode::Ambiguous => StatusCode::CONFLICT,
            ErrorCode::NotAllowed => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self { details: error.message, ..Self::new(status, format!("Cannot reach {label}"), "") }
    }

    pub fn unavailable(task: &Task, output: String) -> Self {
        let Task { name, state, .. } = task;
        let title = match (state, task.exit_code) {
            _ if task.alive => format!("{name} is {state}, and answers no HTTP"),
            (State::Failed, Some(code)) => format!("{name} failed with exit code {code}"),
            (State::Failed, None) => format!("{name} failed"),
            (State::Backoff, _) => format!("{name} has ended, and waits to be restarted"),
            _ => format!("{name} is {state}"),
        };
        let awaited = task.waiting_for.as_ref().map(|what| format!("waiting for {what}"));
        let reason = task.reason.clone().or(awaited).map(|text| format!(": {text}"));
        let mut message = format!("In {}{}.", task.cwd, reason.unwrap_or_default());
        if matches!(state, State::Stopped | State::Lost) {
            message += " A request starts only the services that tasks.toml declares.";
        }
        let page = Self::new(StatusCode::BAD_GATEWAY, title, message);
        Self { details: output, ending: Ending::Link("Try again"), ..page }
    }

    pub fn progress(label: &str, steps: BoxStream<'static, Step>) -> Self {
        let message = "This page loads it as soon as it is ready.";
        let page =
            Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("Waiting for {label}"), message);
        Self { ending: Ending::Progress(steps), ..page }
    }

    pub fn into_response(self, format: Format) -> Response<PageBody> {
        const HTML: &str = "text/html; charset=utf-8";
        let start = format!("{HEAD}<title>{}</title>{}", escape(&self.title), self.html());
        let whole = |text: String| Full::from(text).boxed_unsync();
        let (media_type, body) = match (self.ending, format) {
            (Ending::Progress(steps), _) => {
                let parts = stream::iter([start]).chain(steps.map(Step::into_html));
                let frames = parts.map(|part| Ok(Frame::data(Bytes::from(part))));
                (HTML, StreamBody::new(frames).boxed_unsync())
            }
            (_, Format::Html) => (HTML, whole(start)),
            (_, Format::Text) => {
                let parts = [self.title, self.message, self.details].into_iter();
                let lines = parts.filter(|it| !it.is_empty()).map(|it| it + "\n");
                ("text/plain; charset=utf-8", whole(lines.collect()))
            }
        };
        let mut response = Response::new(body);
        *response.status_mut() = self.status;
        for (name, value) in HEADERS.into_iter().chain([("content-type", media_type)]) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    fn html(&self) -> String {
        let elements = [("h1", &self.title), ("p", &self.message), ("pre", &self.details)];
        let elements = elements.into_iter().filter(|(_, text)| !text.is_empty());
        let mut html: String =
            elements.map(|(tag, text)| format!("<{tag}>{}</{tag}>", escape(text))).collect();
        if let Ending::Link(text) = self.ending {
            html += &format!("<p><a href=\"\">{text}</a></p>");
        }
        format!("<main>{html}</main>")
    }
}

impl Step {
    fn into_html(self) -> String {
        match self {
            Self::Waiting(line) => format!("<p class=step role=status>{}</p>", escape(&line)),
            Self::Ready => RELOAD.into(),
            Self::Failed(page) => page.html(),
        }
    }
}

/// For the text of an element. No text from outside goes into an attribute.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
