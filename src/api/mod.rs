//! Requests and their answers, with one file for each tool.
//!
//! These types are all that a front end says to the supervisor, and all that one machine says to
//! another (`relay`). They check their own arguments, and perform nothing.

mod arguments;
mod board;
mod check;
mod ensure;
mod hint;
mod input;
mod list;
mod logs;
pub mod relay;
mod run;
mod status;
mod stop;
mod streams;
mod task;
mod wait;

pub use arguments::{
    DEFAULT_WAIT_SECS, Place, SHORT_WAIT_SECS, deadline, filled, parse_cursor, wait_length,
};
pub use board::{Board, BoardProject, BoardTask, KnownProblems, Measured, Usage};
pub use check::{CURSOR_SEPARATOR, Check, Checked, PageToLoad, Problem, Verdict};
pub use ensure::{Ensure, EnsureStatus, Ensured};
pub use hint::{Audience, Hint, Leftover, WakeRoute};
pub use input::{Input, Response};
pub use list::{List, Listing, MAX_LISTED_ENDED};
pub use logs::{LogPage, Logs, MAX_LINES, MAX_PAGE_BYTES, PAGE_BYTES};
pub use run::{Ran, Run};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
pub use status::{Details, Report, Status};
pub use stop::{Stop, StopStatus, Stopped};
pub use streams::{Batch, Line, OutputForm, Overview, ProjectTasks, ReadOutput, Redrawn, Seen};
pub use task::{Cleanup, PastRun, StartedRun, Task, legend};
pub use wait::{Outcome, QUIET, Until, Wait, Waited};

use crate::error::{Error, Result};
pub use crate::store::Wake;

/// A request that a [`Supervisor`](crate::Supervisor) can perform. Each is one MCP tool.
pub trait Operation: Into<Request> + Serialize + DeserializeOwned + Send + 'static {
    /// The result of the request.
    type Answer: TryFrom<Answer, Error = Error> + Serialize + DeserializeOwned + Send + 'static;

    /// The name of the MCP tool.
    const TOOL: &str;
}

/// Makes [`Request`] and [`Answer`], and ties each request to its answer and its tool.
macro_rules! operations {
    ($($tool:literal: $request:ident -> $answer:ident,)*) => {
        /// Any request. In JSON it is a tool's name and arguments.
        #[derive(Debug, Clone, Serialize, Deserialize)]
        #[serde(tag = "name", content = "arguments")]
        pub enum Request {
            $(#[serde(rename = $tool)] $request($request),)*
        }

        /// The answer to the [`Request`] of the same variant.
        #[derive(Debug, Serialize)]
        #[serde(untagged)]
        pub enum Answer {
            $($request($answer),)*
        }

        impl Request {
            pub fn tool(&self) -> &'static str {
                match self { $(Self::$request(_) => $tool,)* }
            }

            pub fn place(&self) -> &Place {
                match self { $(Self::$request(it) => &it.place,)* }
            }

            pub fn place_mut(&mut self) -> &mut Place {
                match self { $(Self::$request(it) => &mut it.place,)* }
            }

            /// Reads a host's answer to this request.
            pub fn decode_answer(&self, value: Value) -> Result<Answer> {
                match self { $(Self::$request(_) => relay::decode(value).map(Answer::$request),)* }
            }
        }

        $(
            impl Operation for $request {
                type Answer = $answer;
                const TOOL: &str = $tool;
            }

            impl From<$request> for Request {
                fn from(request: $request) -> Self {
                    Self::$request(request)
                }
            }

            impl TryFrom<Answer> for $answer {
                type Error = Error;

                fn try_from(answer: Answer) -> Result<Self> {
                    match answer {
                        Answer::$request(answer) => Ok(answer),
                        _ => Err(Error::internal(concat!($tool, " got another tool's answer"))),
                    }
                }
            }
        )*
    };
}

operations! {
    "task_ensure": Ensure -> Ensured,
    "task_run": Run -> Ran,
    "task_stop": Stop -> Stopped,
    "task_list": List -> Listing,
    "task_status": Status -> Report,
    "task_logs": Logs -> LogPage,
    "task_wait": Wait -> Waited,
    "task_input": Input -> Response,
    "task_check": Check -> Checked,
}

impl Request {
    /// The task that it names, if any.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Ensure(Ensure { name, .. })
            | Self::Status(Status { name, .. })
            | Self::Logs(Logs { name, .. })
            | Self::Wait(Wait { name, .. })
            | Self::Input(Input { name, .. }) => Some(name),
            Self::Run(Run { name, .. })
            | Self::Stop(Stop { name, .. })
            | Self::Check(Check { name, .. }) => filled(name),
            Self::List(_) => None,
        }
    }

    /// Whether it starts, stops or sends anything.
    pub fn writes(&self) -> bool {
        match self {
            Self::Ensure(_) | Self::Run(_) | Self::Stop(_) | Self::Input(_) => true,
            Self::List(_) | Self::Status(_) | Self::Logs(_) | Self::Wait(_) => false,
            // The task's own URL is probed in any case, but another page may do anything.
            Self::Check(check) => check.path().is_some() || check.screenshot,
        }
    }

    /// Whether it may start a task.
    pub fn starts(&self) -> bool {
        matches!(self, Self::Ensure(_) | Self::Run(_))
    }

    /// Its `wait_secs`, with the default filled in, if it waits.
    pub fn wait_secs_mut(&mut self) -> Option<&mut f64> {
        match self {
            Self::Ensure(Ensure { wait_secs, .. })
            | Self::Wait(Wait { wait_secs, .. })
            | Self::Check(Check { wait_secs, .. }) => {
                Some(wait_secs.get_or_insert(DEFAULT_WAIT_SECS))
            }
            Self::Run(Run { wait_secs, .. }) | Self::Input(Input { wait_secs, .. }) => {
                Some(wait_secs.get_or_insert(SHORT_WAIT_SECS))
            }
            Self::Stop(_) | Self::List(_) | Self::Status(_) | Self::Logs(_) => None,
        }
    }
}

impl Answer {
    /// The tasks that it shows.
    pub fn tasks_mut(&mut self) -> &mut [Task] {
        match self {
            Self::Ensure(Ensured { task, .. })
            | Self::Run(Ran { task, .. })
            | Self::Status(Report { task: Details { summary: task, .. }, .. })
            | Self::Wait(Waited { task, .. })
            | Self::Input(Response { task, .. }) => std::slice::from_mut(task),
            Self::List(listing) => &mut listing.tasks,
            Self::Stop(_) | Self::Logs(_) | Self::Check(_) => &mut [],
        }
    }
}
