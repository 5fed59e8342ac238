//! The MCP server as clients meet it.

use serde_json::{Value, json};

use crate::{
    jobs::{gate, release, start_gated},
    support::{Mcp, World, eventually, is_alive, pid, text},
};

#[test]
fn both_lifecycles_serve_the_same_tasks() {
    let world = World::new();
    let mut stateless = Mcp::start_stateless(world.command(&["mcp"]), json!({}));
    let discovered = stateless.request("server/discover", json!({}))["result"].take();
    let opening: String = text(&discovered["instructions"]).chars().take(512).collect();
    assert!(
        ["task_ensure", "task_stop", "&", "sleep", "pkill", "\n\n"]
            .iter()
            .all(|word| opening.contains(word)),
        "{opening}"
    );
    let started = stateless
        .call("task_ensure", json!({ "name": "web", "command": "fixture http 127.0.0.1:0" }));
    assert_eq!(pid(&world.mcp().call("task_status", json!({ "name": "web" }))), pid(&started));
}

#[test]
fn the_tasks_extension_does_not_apply_to_an_earlier_protocol() {
    let world = World::new();
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    let mut mcp = Mcp::initialize(world.command(&["mcp"]), capabilities);
    mcp.call("task_run", json!({ "name": "job", "command": "sleep 1; exit 7", "wait_secs": 0 }));
    assert_eq!(mcp.call("task_wait", json!({ "name": "job" }))["task"]["exit_code"], 7);
}

#[test]
fn schemas_are_flat_and_hints_are_true() {
    fn assert_flat(schema: &Value) {
        assert!(schema["type"].is_string(), "{schema}");
        assert!(
            ["$ref", "anyOf", "oneOf", "allOf", "format"]
                .iter()
                .all(|keyword| schema.get(keyword).is_none()),
            "{schema}"
        );
        let properties =
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
        properties.chain(schema.get("items")).for_each(assert_flat);
    }
    let world = World::new();
    let tools = world.mcp().request("tools/list", json!({}))["result"]["tools"].take();
    let having = |hint: &str| {
        let tools =
            tools.as_array().unwrap().iter().filter(|tool| tool["annotations"][hint] == true);
        tools.map(|tool| text(&tool["name"])).collect::<Vec<_>>()
    };
    assert_eq!(having("readOnlyHint"), ["task_list", "task_status", "task_logs", "task_wait"]);
    assert_eq!(having("idempotentHint"), ["task_ensure", "task_stop", "task_check"]);
    for tool in tools.as_array().unwrap() {
        assert_flat(&tool["inputSchema"]);
        assert_flat(&tool["outputSchema"]);
        assert!(
            ["cwd", "host"].iter().all(|name| tool["inputSchema"]["properties"][name].is_object())
        );
    }
}

#[test]
fn connecting_starts_nothing_and_hanging_up_ends_the_server() {
    let world = World::new();
    world.write("tasks.toml", "[tasks]\nweb = 'touch started'");
    let mut mcp = world.mcp();
    assert_eq!(mcp.call("task_list", json!({}))["tasks"][0]["state"], "declared");
    drop(mcp.server.stdin.take());
    assert!(mcp.server.wait().unwrap().success());
    assert!(!world.project.join("started").exists() && !world.state().exists());
}

#[test]
fn a_wait_reports_progress_and_blocks_no_other_call() {
    let world = World::new();
    let mut mcp = world.mcp();
    mcp.meta = json!({ "progressToken": "wait" });
    mcp.begin(
        "task_ensure",
        json!({ "name": "slow", "command": "sleep 600", "ready_log": "never", "wait_secs": 600 }),
    );
    mcp.meta = json!({});
    eventually("progress says what is missing", || {
        mcp.call("task_list", json!({}));
        mcp.others.iter().any(|message| {
            message["params"]["message"].as_str().is_some_and(|it| it.contains("ready_log"))
        })
    });
}

/// The MCP library drops the answer and the progress of a cancelled call, even if the call goes
/// on. What gives such a call away is that it uses up the task's end, so that no notice comes.
#[test]
fn a_cancelled_call_stops_waiting_and_leaves_the_task_and_its_end_to_the_agent() {
    let command = format!("{}; exit 3", gate("slow"));
    for (tool, mut arguments) in [
        ("task_wait", json!({})),
        ("task_wait", json!({ "pattern": "never" })),
        ("task_run", json!({ "command": command })),
        ("task_ensure", json!({ "command": command, "ready_log": "never" })),
    ] {
        let world = World::new();
        let mut mcp = world.mcp();
        if tool == "task_wait" {
            start_gated(&mut mcp, "slow", "exit 3");
        }
        (arguments["name"], arguments["wait_secs"]) = ("slow".into(), 3600.into());
        mcp.meta = json!({ "progressToken": "wait" });
        let call = mcp.begin(tool, arguments);
        mcp.meta = json!({});
        eventually("the call is waiting", || {
            mcp.request("ping", json!({}));
            mcp.others.iter().any(|message| message["params"]["message"].is_string())
        });

        mcp.notify("notifications/cancelled", json!({ "requestId": call }));
        assert!(is_alive(pid(&mcp.call("task_status", json!({ "name": "slow" })))));
        release(&world, "slow");
        let notices = mcp.call("task_list", json!({}))["notices"].to_string();
        assert!(notices.contains("slow failed with exit code 3"), "{tool}: {notices}");
        assert!(mcp.others.iter().all(|message| message["id"] != call), "{:?}", mcp.others);
    }
}
