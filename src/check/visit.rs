//! One request of a check's own, and what became of it.

use std::time::Duration;

use tokio::time::timeout;

use super::vite;
use crate::{
    error::excerpt,
    http::{self, Failure, Url},
    task::Timestamp,
};

pub const MAX_BODY_BYTES: usize = 512 << 10;
/// A page that streams for ever has answered all the same.
const LONGEST_BODY_WAIT: Duration = Duration::from_secs(1);

pub struct Visit {
    pub url: Url,
    /// The position of its server among the task's.
    pub server: usize,
    pub purpose: Purpose,
    pub at: Timestamp,
    pub reply: Reply,
    pub content: Content,
}

/// Why a request is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The server's front page, which an API need not have.
    Home,
    /// The caller or the task file names it, so it should exist.
    Named,
    /// An edit touches it, it failed before, or a redirect leads to it.
    Page,
    /// A module, so that it is compiled.
    Module,
}

#[derive(Default)]
pub struct Content {
    /// Its beginning, if it is HTML or a module.
    pub body: String,
    pub is_html: bool,
    /// Where it redirects to.
    pub location: Option<String>,
}

pub enum Reply {
    Status(u16),
    Failed(Failure),
    /// Nothing came for this long.
    Hung(Duration),
    /// The check's time ran out while an answer could still be expected.
    Pending,
}

/// Redirects are not followed.
pub async fn fetch(url: &Url, purpose: Purpose) -> (Reply, Content) {
    let mut answer = match http::get(url).await {
        Ok(answer) => answer,
        Err(failure) => return (Reply::Failed(failure), Content::default()),
    };
    let (status, is_html) = (answer.status, answer.header("content-type").contains("html"));
    let location = (300..400).contains(&status).then(|| answer.header("location").to_owned());
    let mut body = Vec::new();
    // What has come is kept, even if the rest never does.
    let read = async {
        while let Some(chunk) = answer.next_chunk().await {
            if (is_html || purpose == Purpose::Module) && body.len() < MAX_BODY_BYTES {
                body.extend_from_slice(&chunk);
            }
        }
    };
    let _ = timeout(LONGEST_BODY_WAIT, read).await;
    (
        Reply::Status(status),
        Content { body: String::from_utf8_lossy(&body).into_owned(), is_html, location },
    )
}

impl Visit {
    /// As access logs name it.
    pub fn request(&self) -> String {
        format!("GET {}", self.url.target())
    }

    /// Without the query.
    pub fn path(&self) -> &str {
        self.url.target().split('?').next().unwrap_or_default()
    }

    /// The path, with the port unless it is that of the task's main server.
    pub fn label(&self) -> String {
        let port = if self.server == 0 { String::new() } else { format!(":{}", self.url.port()) };
        port + &excerpt(self.path(), 60)
    }

    /// Whether a file was asked for, and the front page came in its place.
    pub fn is_fallback(&self) -> bool {
        self.status() == Some(200) && vite::is_fallback(self.path(), &self.content.body)
    }

    /// Whether it is a page that only a browser can judge.
    pub fn has_scripts(&self) -> bool {
        self.is_shown_page() && self.content.body.to_ascii_lowercase().contains("<script")
    }

    pub fn is_shown_page(&self) -> bool {
        self.purpose != Purpose::Module
            && self.is_success()
            && self.content.is_html
            && self.content.location.is_none()
    }

    /// Whether a server that is restarting, or the proxy before it, would answer so.
    pub fn may_be_restarting(&self) -> bool {
        matches!(
            self.reply,
            Reply::Status(502..=504) | Reply::Failed(Failure::Refused | Failure::Closed)
        )
    }

    pub fn status(&self) -> Option<u16> {
        if let Reply::Status(status) = self.reply { Some(status) } else { None }
    }

    /// Whether the page was served, or sent the caller on.
    pub fn is_success(&self) -> bool {
        self.status().is_some_and(|status| status < 400) && !self.is_fallback()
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
            _ if self.is_fallback() => "got the index page: there is no such file".into(),
            Reply::Status(status) => format!("answered {status}"),
            Reply::Failed(failure) => format!("failed: {failure}"),
            Reply::Hung(length) => format!("hangs: no answer in {:.0} s", length.as_secs_f64()),
            Reply::Pending => "has no answer yet".into(),
        };
        format!("GET {} {outcome}", self.label())
    }
}
