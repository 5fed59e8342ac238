//! The MCP server: nine tools over the supervisor's operations. It translates, and decides nothing.

mod arguments;
mod handler;
mod schema;
mod tickets;
mod tools;

use std::{env, fmt::Display, sync::LazyLock};

pub use handler::Handler;
use rmcp::{ServiceExt, service::ServerInitializeError};
use serde_json::Value;

use crate::{
    api::Wake,
    error::{Error, Result},
    supervisor::{Caller, Supervisor},
};

/// An MCP server for one client.
pub struct Server(Handler);

impl Server {
    /// A server that performs its calls with `supervisor`.
    pub fn new(supervisor: Supervisor) -> Self {
        let conversation = env::var("CLAUDE_CODE_SESSION_ID").ok().filter(|id| !id.is_empty());
        Self(Handler::new(supervisor, Caller { conversation, ..Caller::default() }))
    }

    pub(crate) fn waking(mut self, wake: Option<Wake>) -> Self {
        self.0.wake = wake;
        self
    }

    /// Serves the client on standard input and output until it hangs up.
    ///
    /// A read may still be pending then, so end the runtime with `shutdown_background`.
    pub async fn serve_stdio(self) -> Result<()> {
        let failure =
            |cause: &dyn Display| Error::internal(format!("the MCP session failed: {cause}"));
        match self.0.serve(rmcp::transport::io::stdio_pipes()).await {
            Ok(session) => {
                // The client asks for these next, and is still busy with the answer to its handshake.
                LazyLock::force(&tools::DESCRIPTIONS);
                session.waiting().await.map(drop).map_err(|cause| failure(&cause))
            }
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(cause) => Err(failure(&cause)),
        }
    }
}

/// The tool and arguments of a JSON-RPC message that would start, stop or send something.
///
/// No other method can: `tasks/get` reads, and `tasks/cancel` ends only its own client's wait.
pub fn writing_tool_call(message: &Value) -> Option<(&'static str, &Value)> {
    let (name, arguments) = (&message["params"]["name"], &message["params"]["arguments"]);
    let tool = tools::ALL.iter().find(|tool| *name == tool.name)?;
    let given = arguments.as_object().cloned().unwrap_or_default();
    let writes = tool.writes(given);
    (writes && message["method"] == "tools/call").then_some((tool.name, arguments))
}
