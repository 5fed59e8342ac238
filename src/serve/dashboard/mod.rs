//! The dashboard: a page that is built into the binary, and the few requests that it makes.
//!
//! The page sends its token in a header. There is no cookie, since a browser would also give one
//! to every task that serves on another port of this host, and add it to other sites' requests.

mod actions;
mod assets;
mod events;
mod feed;
mod sign_in;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{
    Router,
    body::Body,
    routing::{get, post},
};
pub use events::Streams;
use serde::{Deserialize, de::DeserializeOwned};
pub use sign_in::{sign_in_link, sign_in_page};

use super::{App, body, refusal::Refusal};
use crate::{
    api::Audience,
    error::{Error, Result, excerpt},
    supervisor::{Caller, Grant},
};

/// What needs no token: the page, which holds no data, and the way to get one.
pub fn open_routes() -> Router<Arc<App>> {
    assets::routes().route("/api/sign-in", post(sign_in::sign_in))
}

pub fn guarded_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/events", get(events::open))
        .route("/api/follow", post(events::follow))
        .route("/api/act", post(actions::act))
        .route("/api/sign-out", post(sign_in::sign_out))
}

/// The task that a request is about.
#[derive(Clone, Deserialize)]
struct Target {
    project: PathBuf,
    name: String,
}

impl Grant {
    /// A person only watches, so the agent must still be told of what they have seen.
    fn passive_caller(&self) -> Caller {
        Caller { audience: Audience::Person, is_passive: true, conversation: None, ..self.caller() }
    }

    /// A passive caller whose own project is `project`. Passing it as `cwd` would search upward for
    /// a root, and could change a task's directory.
    fn passive_caller_in(&self, project: &Path) -> Result<Caller> {
        if self.project.as_ref().is_some_and(|own| own.as_os_str() != project) {
            return Err(Error::not_allowed("the token is bound to another project"));
        }
        if !project.is_absolute() {
            return Err(Error::invalid("the project must be an absolute path"));
        }
        Ok(Caller { project: Some(project.into()), ..self.passive_caller() })
    }
}

async fn read_json<T: DeserializeOwned>(body: Body) -> Result<T, Refusal> {
    serde_json::from_slice(&body::read(body).await?)
        .map_err(|cause| Error::invalid(excerpt(&cause.to_string(), 300)).into())
}
