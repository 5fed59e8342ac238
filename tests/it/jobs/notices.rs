//! The news that comes with a server's next result.

use serde_json::{Value, json};

use super::{await_end, gate, in_thread, release, start_gated};
use crate::support::{Mcp, World, eventually, kill, parent_of, pid, text};

fn notices(mcp: &mut Mcp) -> Value {
    mcp.call("task_list", json!({}))["notices"].take()
}

#[test]
fn an_end_is_said_once_by_each_server_and_a_stop_by_none() {
    let world = World::new();
    let mut servers = [world.mcp(), world.mcp()];
    start_gated(&mut servers[0], "job", "echo its own words; exit 2");
    start_gated(&mut servers[1], "unwanted", "true");
    world.cli(&["stop", "unwanted"]);
    release(&world, "job");
    for mcp in &mut servers {
        assert_eq!(notices(mcp), json!(["job failed with exit code 2"]));
        assert_eq!(notices(mcp), Value::Null);
    }
    assert_eq!(notices(&mut world.mcp()), Value::Null);
}

#[test]
fn an_end_that_no_server_lived_to_see_is_said_by_the_next() {
    let world = World::new();
    for name in ["missed", "read", "purged"] {
        start_gated(&mut world.mcp(), name, "true");
    }
    for name in ["missed", "read", "purged"] {
        release(&world, name);
    }
    world.cli(&["logs", "read"]);
    world.cli(&["stop", "purged", "--purge"]);
    world.cli(&["run", "--name", "purged", "--wait-secs", "0", "--", "sleep 600"]);
    assert_eq!(notices(&mut world.mcp()), json!(["missed completed with exit code 0"]));
}

#[test]
fn an_answer_that_holds_the_end_needs_no_notice_but_a_namesake_does() {
    let world = World::new();
    let mut mcp = world.mcp();
    start_gated(&mut mcp, "job", "true");
    release(&world, "job");
    assert_eq!(mcp.call("task_wait", json!({ "name": "job" })).get("notices"), None);
    assert_eq!(mcp.call("task_stop", json!({ "name": "job", "purge": true })).get("notices"), None);

    let command = format!("{}; exit 4", gate("again"));
    mcp.call("task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
    world.write("again.go", "");
    await_end(&world, "job");
    assert_eq!(notices(&mut mcp), json!(["job failed with exit code 4"]));
}

#[test]
fn a_crash_loop_is_folded_and_giving_up_is_said() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.web]\ncommand='exit 1'\nrestart='always'\nmax_restarts=2");
    let mut mcp = world.mcp();
    world.cli(&["ensure", "web", "--wait-secs", "0"]);
    await_end(&world, "web");
    let expected = json!([
        "web failed with exit code 1 and is restarted",
        "web failed with exit code 1; gave up restarting it (max_restarts)",
    ]);
    assert_eq!(notices(&mut mcp), expected);
}

#[test]
fn a_killed_keeper_is_news_too() {
    let world = World::new();
    let mut mcp = world.mcp();
    kill(parent_of(pid(&start_gated(&mut mcp, "job", "true"))));
    let mut said = Value::Null;
    eventually("the loss is noticed", || {
        said = notices(&mut mcp);
        !said.is_null()
    });
    assert!(text(&said[0]).starts_with("job was lost"), "{said}");
    assert_eq!(notices(&mut mcp), Value::Null);
}

#[test]
fn a_job_is_news_only_to_its_conversation_and_a_service_to_all() {
    let world = World::new();
    let mut mcp = in_thread(world.mcp(), "ann");
    start_gated(&mut mcp, "job", "true");
    let command = format!("{}; exit 1", gate("web"));
    mcp.call("task_ensure", json!({ "name": "web", "command": command, "wait_secs": 0 }));
    let mut mcp = in_thread(mcp, "bo");
    assert_eq!(notices(&mut mcp), Value::Null);
    release(&world, "job");
    release(&world, "web");
    assert_eq!(notices(&mut mcp), json!(["web failed with exit code 1"]));
    let expected = json!(["job completed with exit code 0", "web failed with exit code 1"]);
    assert_eq!(notices(&mut in_thread(mcp, "ann")), expected);
}

#[test]
fn a_flood_of_ends_is_cut_short() {
    let world = World::new();
    let mut mcp = world.mcp();
    for _ in 0..14 {
        world.cli(&["run", "--wait-secs", "60", "--", "true"]);
    }
    let said = notices(&mut mcp);
    assert_eq!(said.as_array().unwrap().len(), 10);
    assert!(text(&said[0]).starts_with("5 earlier notices"), "{said}");
}
