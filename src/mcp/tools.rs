//! The nine tools. Their schemas come from the operations' own types.

use std::sync::{Arc, LazyLock, OnceLock};

use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::{JsonSchema, SchemaGenerator};

use super::{arguments, schema};
use crate::{
    api::{Check, Ensure, Input, List, Logs, Operation, Request, Run, Status, Stop, Wait},
    error::Result,
};

#[rustfmt::skip]
pub static ALL: [Tool; 9] = [
    Tool::of::<Ensure>(Effect::Converges,
        "Start a dev server, watcher or database and wait until it is ready. Use this instead of \
         &, nohup, a background shell and sleep. Returns its url, or its exit code and error. Safe \
         to repeat: a running task of that name is reused, and restarts only with force or a new \
         command, env or port. It outlives the session."),
    Tool::of::<Run>(Effect::Acts,
        "Run a long command that is meant to end (build, tests, migration) as a job that outlives \
         the session. Use this instead of & or a shell call that may time out. Returns its exit \
         code and output if it ends within wait_secs; else call task_wait."),
    Tool::of::<Stop>(Effect::Converges,
        "Stop a task and the processes that it started, and nothing else. Use this instead of kill \
         or pkill, or to free its port."),
    Tool::of::<List>(Effect::Reads,
        "List this project's running, declared and ended tasks, with state and url. Use this \
         instead of ps or lsof to find a dev server."),
    Tool::of::<Status>(Effect::Reads,
        "Show one task in detail: state, url, CPU, memory, how earlier runs ended, last 10 lines."),
    Tool::of::<Logs>(Effect::Reads,
        "Read a task's output, without colours or progress bars: the last lines, the lines that \
         match grep, or only what is new since a cursor."),
    Tool::of::<Wait>(Effect::Reads,
        "Wait until a task exits, is ready, prints a pattern or falls quiet. Use this instead of \
         sleep or polling. Running out of time never stops the task."),
    Tool::of::<Input>(Effect::Acts,
        "Answer a running task's prompt, or send it EOF or a signal. Returns what it prints next."),
    Tool::of::<Check>(Effect::Probes,
        "Did my edit break the running app? Call right after editing, instead of sleep, curl or \
         reading logs. Waits for the rebuild, loads the pages in a browser, and answers ok, broken \
         (with each error and its file) or unknown."),
];

/// The answer to `tools/list`.
pub static DESCRIPTIONS: LazyLock<Vec<model::Tool>> = LazyLock::new(|| {
    let mut generator = SchemaGenerator::default();
    ALL.iter().map(|tool| tool.describe(&mut generator)).collect()
});

pub struct Tool {
    pub name: &'static str,
    parse: fn(JsonObject) -> Result<Request>,
    default: fn() -> Request,
    description: &'static str,
    effect: Effect,
    make_input_schema: fn() -> JsonObject,
    make_output_schema: fn(&mut SchemaGenerator) -> JsonObject,
    input_schema: OnceLock<Arc<JsonObject>>,
}

/// What a tool does to the world, as its annotations tell a client.
#[derive(Clone, Copy)]
enum Effect {
    Reads,
    /// Sends GET requests to a task, and runs nothing.
    Probes,
    /// A second call changes nothing more.
    Converges,
    Acts,
}

impl Tool {
    const fn of<O>(effect: Effect, description: &'static str) -> Self
    where
        O: Operation<Answer: JsonSchema> + JsonSchema + Default,
    {
        Self {
            name: O::TOOL,
            parse: |arguments| arguments::parse::<O>(arguments).map(Into::into),
            default: || O::default().into(),
            description,
            effect,
            make_input_schema: schema::input::<O>,
            make_output_schema: schema::output::<O::Answer>,
            input_schema: OnceLock::new(),
        }
    }

    pub fn request(&self, arguments: JsonObject) -> Result<Request> {
        (self.parse)(arguments::normalise(arguments, self.input_schema())?)
    }

    /// Whether a call would start, stop or send something. Arguments that cannot be read count as none.
    pub fn writes(&self, arguments: JsonObject) -> bool {
        self.request(arguments).unwrap_or_else(|_| (self.default)()).writes()
    }

    fn input_schema(&self) -> &Arc<JsonObject> {
        self.input_schema.get_or_init(|| Arc::new((self.make_input_schema)()))
    }

    fn describe(&self, generator: &mut SchemaGenerator) -> model::Tool {
        let hints = ToolAnnotations::new();
        let hints = match self.effect {
            Effect::Reads => hints.read_only(true),
            Effect::Probes => {
                hints.read_only(false).destructive(false).idempotent(true).open_world(false)
            }
            Effect::Converges => hints.read_only(false).idempotent(true),
            Effect::Acts => hints.read_only(false),
        };
        model::Tool::new(self.name, self.description, self.input_schema().clone())
            .with_raw_output_schema(Arc::new((self.make_output_schema)(generator)))
            .with_annotations(hints)
    }
}
