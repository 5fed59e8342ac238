//! Judging a server by its listener and its answers.

use serde_json::json;

use super::{assert_verdict, check, messages, print, start};
use crate::support::{World, eventually, kill, text};

const SERVER: &str = "fixture http 127.0.0.1:0";

#[test]
fn the_answer_to_a_request_decides() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", SERVER);
    assert_verdict(&check(&mut mcp, json!({ "path": "a b?c=d" })), "ok", "GET /a%20b answered 200");

    world.write("status", "503");
    assert_eq!(messages(&check(&mut mcp, json!({}))), ["GET / answered 503"]);

    // An API need have no front page, but a page that the caller names should exist.
    world.write("status", "404");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 404");
    assert_verdict(&check(&mut mcp, json!({ "path": "/new" })), "unknown", "GET /new answered 404");
}

#[test]
fn a_path_that_failed_is_in_doubt_until_it_answers_even_after_a_restart() {
    let world = World::new();
    let mut mcp = world.mcp();
    let ensure = json!({ "name": "web", "command": format!("{SERVER} >/dev/null"), "force": true });
    mcp.call("task_ensure", ensure.clone());
    world.write("status", "500");
    assert_eq!(messages(&check(&mut mcp, json!({ "path": "/x" }))), ["GET /x answered 500"]);

    world.write("status", "200");
    let doubt = "GET /x failed when last requested";
    assert_verdict(&check(&mut mcp, json!({})), "unknown", doubt);
    mcp.call("task_ensure", ensure);
    let doubted = check(&mut mcp, json!({}));
    assert_verdict(&doubted, "unknown", doubt);
    let past = check(&mut mcp, json!({ "cursor": doubted["cursor"] }));
    assert_verdict(&past, "ok", "GET / answered 200");
    assert_verdict(&check(&mut mcp, json!({})), "unknown", doubt);

    assert_verdict(&check(&mut mcp, json!({ "path": "/x" })), "ok", "GET /x answered 200");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200");
}

#[test]
fn a_request_that_hangs_is_broken() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", SERVER);
    world.write("status", "hang");
    let checked = check(&mut mcp, json!({ "wait_secs": 6 }));
    assert!(messages(&checked)[0].starts_with("GET / hangs"), "{checked}");
}

#[test]
fn a_server_that_has_hung_from_its_start_is_broken() {
    let world = World::new();
    world.write("status", "hang");
    let mut mcp = world.mcp();
    let command = format!("{SERVER} announce");
    mcp.call("task_ensure", json!({ "name": "web", "command": command, "wait_secs": 0 }));
    let checked = check(&mut mcp, json!({ "wait_secs": 8 }));
    assert!(messages(&checked)[0].starts_with("GET / hangs"), "{checked}");
}

#[test]
fn a_lost_listener_is_broken_whatever_was_printed() {
    let world = World::new();
    let mut mcp = world.mcp();
    let ensured = start(&mut mcp, "web", &format!("{SERVER} announce & echo $! >pid; disown; cat"));
    kill(world.await_line("pid").parse().unwrap());

    let expected = format!("it no longer listens on port {}", ensured["task"]["ports"][0]);
    assert_eq!(messages(&check(&mut mcp, json!({}))), [expected]);
}

#[test]
fn a_health_check_counts_both_ways() {
    let world = World::new();
    let task = "command = 'cat'\nhealth_command = 'test ! -e sick'\nhealth_interval = '100ms'";
    world.write("tasks.toml", format!("[tasks.db]\nready_command = 'true'\n{task}"));
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "db" }));
    assert_verdict(&check(&mut mcp, json!({})), "ok", "its health check passes");

    world.write("sick", "");
    eventually("it is unhealthy", || world.json(&["status", "db"])["task"]["state"] == "unhealthy");
    assert!(messages(&check(&mut mcp, json!({})))[0].contains("health"));
}

#[test]
fn an_error_that_the_server_survived_is_in_doubt_after_an_edit() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", &format!("{SERVER} & cat"));
    print(&mut mcp, "web", "TypeError: cart is null");
    let fresh = check(&mut mcp, json!({}));
    assert_eq!(messages(&fresh), ["TypeError: cart is null"]);

    world.write("cart.html", "fixed");
    let doubted = check(&mut mcp, json!({}));
    assert_verdict(&doubted, "unknown", "GET / answered 200");
    assert_eq!(doubted["problems"], fresh["problems"]);
    let past = check(&mut mcp, json!({ "cursor": fresh["cursor"] }));
    assert_verdict(&past, "ok", "GET / answered 200");
}

#[test]
fn no_wait_means_no_request() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", SERVER);
    world.write("status", "500");
    for arguments in [json!({ "wait_secs": 0 }), json!({ "wait_secs": 0, "path": "/" })] {
        assert_verdict(&check(&mut mcp, arguments), "unknown", "nothing was requested");
    }
}

#[test]
fn a_path_stays_on_the_tasks_own_origin() {
    let world = World::new();
    let mut mcp = world.mcp();
    let other = start(
        &mut mcp,
        "other",
        "mkdir other; cd other; echo 500 >status; fixture http 127.0.0.1:0",
    );
    let url = text(&other["task"]["url"]);
    start(&mut mcp, "web", SERVER);

    mcp.refusal("task_check", json!({ "name": "web", "path": url }), "invalid_argument");
    for path in [&url["http:".len()..], &url.replace("http://", "@"), "/\r\nHost: other"] {
        let checked = check(&mut mcp, json!({ "name": "web", "path": path }));
        assert!(text(&checked["evidence"]).ends_with("answered 200"), "{checked}");
    }
}

#[test]
fn a_reader_may_check_but_not_choose_the_path() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", SERVER);
    world.settings("[policy]\nread_only = true");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200");
    mcp.refusal("task_check", json!({ "path": "/reset" }), "not_allowed");
}
