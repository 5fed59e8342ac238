//! The steps that several of these tests take.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Stdio},
    sync::mpsc::{Receiver, RecvTimeoutError, channel},
    thread,
};

use serde_json::{Value, json};

use crate::support::{Mcp, PATIENCE, World, eventually, parent_of, pid, text};

pub const SERVER: &str = "exec fixture http 127.0.0.1:$PORT announce";
/// Prints a line, and another once the file `go` exists, and then fails.
const GATED: &str = "echo begun; until [ -e go ]; do sleep 0.05; done; echo ended; exit 3";

/// A machine on which `program` is taskward.
pub fn world_with(program: &Path) -> World {
    let mut world = World::new();
    world.program = program.into();
    world
}

/// Starts [`GATED`] as `job`, and returns the answer of a wait for its first line.
pub fn start_job(mcp: &mut Mcp, host: Option<&str>) -> Value {
    let job = json!({ "name": "job", "command": GATED, "host": host, "wait_secs": 0 });
    assert_eq!(mcp.call("task_run", job)["status"], "started");
    let begun = mcp.call("task_wait", json!({ "name": "job", "pattern": "begun" }));
    assert_eq!(begun["outcome"], "matched");
    begun
}

/// Starts [`SERVER`] as `web`, with the greeting `hello`.
pub fn ensure_web(mcp: &mut Mcp, host: Option<&str>) -> Value {
    let web = json!({
        "name": "web", "command": SERVER, "port": 0, "env": { "GREETING": "hello" }, "host": host,
    });
    let ensured = mcp.call("task_ensure", web);
    assert_eq!(ensured["task"]["state"], "ready", "{ensured}");
    ensured
}

pub fn url(result: &Value) -> &str {
    text(&result["task"]["url"])
}

/// The given fields of each task that `task_list` shows, sorted.
pub fn listed(mcp: &mut Mcp, arguments: Value, fields: &[&str]) -> Value {
    let listing = mcp.call("task_list", arguments);
    let row = |task: &Value| fields.iter().map(|field| task[field].clone()).collect();
    let mut rows: Vec<Value> = listing["tasks"].as_array().unwrap().iter().map(row).collect();
    rows.sort_by_key(Value::to_string);
    rows.into()
}

/// Waits for exactly one notice, which must name `job` and its exit code.
#[track_caller]
pub fn assert_notice_of_job(mcp: &mut Mcp) {
    let mut notices = Value::Null;
    eventually("there is a notice", || {
        notices = mcp.call("task_list", json!({}))["notices"].take();
        !notices.is_null()
    });
    assert_eq!(notices.as_array().unwrap().len(), 1, "{notices}");
    let words: Vec<_> = text(&notices[0]).split([' ', '.', ',', ':']).collect();
    assert!(words.contains(&"job") && words.contains(&"3"), "{notices}");
    assert_eq!(mcp.call("task_list", json!({})).get("notices"), None);
}

/// A client that declares the tasks extension.
pub fn tasks_client(world: &World) -> Mcp {
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    Mcp::start_stateless(world.command(&["mcp"]), capabilities)
}

/// Lets the job on `host` end, and returns the result of the MCP task `id` that waits for it.
#[track_caller]
pub fn complete_mcp_task(client: &World, id: &str, host: &World) -> Value {
    let mut mcp = tasks_client(client);
    let mut poll = || mcp.request("tasks/get", json!({ "taskId": id }))["result"].take();
    assert_eq!(poll()["status"], "working");
    host.write("go", "");
    eventually("the MCP task is complete", || poll()["status"] == "completed");
    let waited = poll()["result"]["structuredContent"].take();
    assert_eq!(waited["task"]["exit_code"], 3);
    waited
}

/// Guards against a test in which one version only ever meets itself. It needs a /proc to tell.
#[track_caller]
pub fn assert_keeper_is(program: &Path, result: &Value) {
    if cfg!(target_os = "linux") {
        let keeper = fs::read_link(format!("/proc/{}/exe", parent_of(pid(result)))).unwrap();
        assert_eq!(keeper, program.canonicalize().unwrap());
    }
}

/// A running `taskward logs -f`.
pub struct Follower {
    process: Child,
    lines: Receiver<String>,
}

impl Follower {
    pub fn start(world: &World, name: &str) -> Self {
        let mut command = world.command(&["--json", "logs", "-f", name]);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = channel();
        thread::spawn(move || {
            for object in output.lines().map_while(Result::ok) {
                if let Some(line) = object.parse::<Value>().unwrap()["line"].as_str() {
                    let _ = sender.send(line.to_owned());
                }
            }
        });
        Self { process, lines }
    }

    #[track_caller]
    pub fn next_line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("logs -f printed no line")
    }

    /// Asserts that it ends by itself with 0, and with no further line.
    #[track_caller]
    pub fn assert_ends(mut self) {
        assert_eq!(self.lines.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
        assert_eq!(self.process.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
