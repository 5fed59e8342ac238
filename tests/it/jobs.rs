//! Jobs: how they end, waiting for them, talking to them, and how their end reaches the agent.

mod ends;
mod input;
mod notices;
mod waits;
mod waking;

use serde_json::{Value, json};

use crate::support::{Mcp, World, eventually};

/// Shell text that lasts until the file `NAME.go` exists.
pub fn gate(name: &str) -> String {
    format!("until [ -e {name}.go ]; do sleep 0.02; done")
}

/// Starts a job that runs `then` once it is released.
pub fn start_gated(mcp: &mut Mcp, name: &str, then: &str) -> Value {
    let command = format!("{}; {then}", gate(name));
    mcp.call("task_run", json!({ "name": name, "command": command, "wait_secs": 0 }))
}

/// Lets a gated task end, and returns when it has, leaving the end unobserved.
pub fn release(world: &World, name: &str) {
    world.write(format!("{name}.go"), "");
    await_end(world, name);
}

/// Returns when the task has ended for good.
pub fn await_end(world: &World, name: &str) {
    eventually("the task has ended", || {
        let state = world.json(&["status", name])["task"]["state"].take();
        ["completed", "failed", "stopped", "timed_out", "lost"].iter().any(|it| state == *it)
    });
    // Its keeper writes the status first, and then the news.
    drop(world.succeed_keeper(name));
}

/// A server whose client names the conversation with each call, as Codex does.
pub fn in_thread(mut mcp: Mcp, thread: &str) -> Mcp {
    mcp.meta["threadId"] = thread.into();
    mcp
}

#[test]
fn a_wait_after_an_input_is_for_the_next_prompt() {
    let world = World::new();
    let mut mcp = world.mcp();
    let command = "printf 'Go on? '; read a; until [ -e go ]; do sleep 0.05; done; echo; printf 'Go on? '; read a";
    mcp.call(
        "task_run",
        json!({ "name": "p", "command": command, "interactive": true, "wait_secs": 60 }),
    );
    let cursor =
        mcp.call("task_input", json!({ "name": "p", "input": "y", "wait_secs": 0 }))["cursor"]
            .take();
    let mut wait = |secs: u32| {
        let arguments =
            json!({ "name": "p", "pattern": "Go on", "cursor": cursor, "wait_secs": secs });
        mcp.call("task_wait", arguments)["outcome"].take()
    };
    assert_eq!(wait(0), "timeout");
    world.write("go", "");
    assert_eq!(wait(60), "matched");
}
