//! What a port is for, as far as its answer to `GET /` tells.

use std::time::Duration;

use tokio::time::timeout;

use crate::http::Response;

const SAMPLE_BYTES: usize = 1024;
/// A body that is streamed may be long in coming, and the verdict does not need it.
const SAMPLE_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// HTML, for a person.
    Page,
    /// A redirect, plain text or an error, which any kind of server may give.
    Unclear,
    /// JSON, or the way to an API's documentation.
    Data,
    /// It serves other paths or other methods, as an API does.
    NotHere,
    /// It takes only WebSockets.
    UpgradeRequired,
    /// Status 503.
    Unavailable,
    /// Metrics, or a debugger's refusal.
    Helper,
    /// An HTTPS server's answer to plain HTTP.
    NeedsTls,
}

impl Content {
    /// Reads the start of the body. `port` is the one that answered.
    pub async fn of(answer: &mut Response, port: u16) -> Self {
        let chunk =
            timeout(SAMPLE_WAIT, answer.next_chunk()).await.ok().flatten().unwrap_or_default();
        let body = String::from_utf8_lossy(&chunk[..chunk.len().min(SAMPLE_BYTES)]);
        let [kind, location] = ["content-type", "location"].map(|name| answer.header(name));
        let [kind, location, body] =
            [kind, location, &body].map(|it| it.trim().to_ascii_lowercase());
        Self::classify(answer.status, &kind, &location, &body, port)
    }

    fn classify(status: u16, kind: &str, location: &str, body: &str, port: u16) -> Self {
        let has = |text: &str, words: &[&str]| words.iter().any(|word| text.contains(word));
        let starts = |starts: &[&str]| starts.iter().any(|start| body.starts_with(start));
        let is_markup = starts(&["<", "\u{feff}<"]) && (kind.is_empty() || kind.contains("html"));
        match status {
            503 => Self::Unavailable,
            400 if has(body, &["websockets request was expected"]) => Self::Helper,
            400 if has(body, &["https", "requires tls", "ssl"]) => Self::NeedsTls,
            300..400
                if location.starts_with("https:") && location.contains(&format!(":{port}")) =>
            {
                Self::NeedsTls
            }
            300..400 if has(location, &["/docs", "swagger", "/graphql", "/api/"]) => Self::Data,
            300..400 => Self::Unclear,
            426 => Self::UpgradeRequired,
            400 | 404 | 405 | 501 => Self::NotHere,
            _ if has(kind, &["version=0.0.4", "openmetrics"]) => Self::Helper,
            _ if starts(&["# help ", "# type "]) => Self::Helper,
            _ if kind.contains("json") || starts(&["{", "["]) => Self::Data,
            _ if is_markup && has(body, &["swagger", "graphiql", "redoc"]) => Self::Data,
            _ if is_markup => Self::Page,
            _ => Self::Unclear,
        }
    }
}
