//! One request of a check's own, and what became of it.

use std::time::Duration;

use tokio::time::timeout;

use crate::{
    error::excerpt,
    http::{self, Failure, Url},
    task::Timestamp,
};

/// A page that streams for ever has answered all the same.
const LONGEST_BODY_WAIT: Duration = Duration::from_secs(1);

pub struct Visit {
    /// With no query, as access logs are read.
    pub path: String,
    pub at: Timestamp,
    pub reply: Reply,
    /// A file was asked for, and the front page came in its place.
    pub is_fallback: bool,
}

pub enum Reply {
    Status(u16),
    Failed(Failure),
    /// Nothing came for this long.
    Hung(Duration),
    /// The check's time ran out while an answer could still be expected.
    Pending,
}

/// The reply, and the first `body_bytes` of its body. Redirects are not followed.
pub async fn fetch(url: &Url, body_bytes: usize) -> (Reply, String) {
    match http::get(url).await {
        Ok(answer) => {
            let status = answer.status;
            let body = timeout(LONGEST_BODY_WAIT, answer.body(body_bytes)).await;
            (Reply::Status(status), String::from_utf8_lossy(&body.unwrap_or_default()).into_owned())
        }
        Err(failure) => (Reply::Failed(failure), String::new()),
    }
}

/// Without the query.
pub fn path_of(url: &Url) -> String {
    url.target().split('?').next().unwrap_or_default().to_owned()
}

impl Visit {
    /// As access logs name it.
    pub fn request(&self) -> String {
        format!("GET {}", self.path)
    }

    pub fn status(&self) -> Option<u16> {
        if let Reply::Status(status) = self.reply { Some(status) } else { None }
    }

    /// Whether the page was served, or sent the caller on.
    pub fn is_success(&self) -> bool {
        self.status().is_some_and(|status| status < 400) && !self.is_fallback
    }

    pub fn is_failure(&self) -> bool {
        match self.reply {
            Reply::Status(status) => status >= 500,
            Reply::Failed(Failure::TlsUnsupported | Failure::NotHttp) | Reply::Pending => false,
            Reply::Failed(_) | Reply::Hung(_) => true,
        }
    }

    pub fn describe(&self) -> String {
        let outcome = match &self.reply {
            _ if self.is_fallback => "got the index page: there is no such file".into(),
            Reply::Status(status) => format!("answered {status}"),
            Reply::Failed(failure) => format!("failed: {failure}"),
            Reply::Hung(length) => format!("hangs: no answer in {:.0} s", length.as_secs_f64()),
            Reply::Pending => "has no answer yet".into(),
        };
        format!("GET {} {outcome}", excerpt(&self.path, 60))
    }
}
