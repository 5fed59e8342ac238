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
fn a_path_that_failed_is_requested_until_it_answers_even_after_a_restart() {
    let world = World::new();
    let mut mcp = world.mcp();
    let ensure = json!({ "name": "web", "command": format!("{SERVER} >/dev/null"), "force": true });
    mcp.call("task_ensure", ensure.clone());
    world.write("routes", "/x?page=2 500");
    let failure = ["GET /x answered 500"];
    assert_eq!(messages(&check(&mut mcp, json!({ "path": "/x?page=2" }))), failure);

    // The same path with another query is no cure.
    assert_eq!(messages(&check(&mut mcp, json!({ "path": "/x" }))), failure);
    mcp.call("task_ensure", ensure);
    assert_eq!(messages(&check(&mut mcp, json!({}))), failure);

    world.write("routes", "");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200; also asked: /x");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200");
}

#[test]
fn a_get_that_failed_for_another_client_is_made_again_and_a_post_never_is() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", &format!("{SERVER} & cat"));
    world.write("routes", "/cart 500");
    print(&mut mcp, "web", "GET /cart 500 in 12ms");
    assert_eq!(messages(&check(&mut mcp, json!({}))), ["GET /cart answered 500"]);

    world.write("routes", "");
    world.write("requests.log", "");
    print(&mut mcp, "web", "POST /pay 500 in 12ms");
    assert_verdict(&check(&mut mcp, json!({})), "unknown", "POST /pay failed when last requested");
    assert_eq!(world.read("requests.log"), "/\n/cart\n");
    print(&mut mcp, "web", "POST /pay 201 in 12ms");
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");
}

#[test]
fn a_redirect_is_followed_only_on_the_tasks_own_origin() {
    let world = World::new();
    let mut mcp = world.mcp();
    let other = start(&mut mcp, "other", &format!("mkdir other; cd other; {SERVER}"));
    start(&mut mcp, "web", SERVER);
    world.write("routes", "/ 302 /en\n/en 500");
    assert_eq!(messages(&check(&mut mcp, json!({ "name": "web" }))), ["GET /en answered 500"]);

    world.write("other/requests.log", "");
    world.write("routes", format!("/ 302 {}/away", text(&other["task"]["url"])));
    assert_eq!(check(&mut mcp, json!({ "name": "web" }))["verdict"], "ok");
    assert!(!world.read("other/requests.log").contains("away"));
}

#[test]
fn check_paths_are_requested_at_every_check() {
    let world = World::new();
    world.write(
        "tasks.toml",
        format!("[tasks.web]\ncommand = '{SERVER}'\ncheck_paths = ['/a', '/b']"),
    );
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "web" }));
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200; also asked: /a /b");
    world.write("routes", "/b 404");
    assert_verdict(&check(&mut mcp, json!({})), "unknown", "GET /b answered 404");
    world.write("routes", "/b 500");
    assert_eq!(messages(&check(&mut mcp, json!({}))), ["GET /b answered 500"]);
}

#[test]
fn every_server_of_a_task_is_asked() {
    let world = World::new();
    world.write("api/status", "200");
    let mut mcp = world.mcp();
    start(&mut mcp, "web", &format!("(cd api; {SERVER} announce) & {SERVER} announce"));
    eventually("both servers are known", || {
        world.json(&["status", "web"])["task"]["urls"].as_array().is_some_and(|it| it.len() == 2)
    });
    for file in ["api/status", "status"] {
        world.write(file, "500");
        assert!(messages(&check(&mut mcp, json!({})))[0].ends_with("/ answered 500"));
        world.write(file, "200");
        assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");
    }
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

    let expected = format!("it no longer serves on port {}", ensured["task"]["ports"][0]);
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
fn a_logged_error_explains_a_failed_request_and_does_not_outweigh_a_good_answer() {
    let world = World::new();
    world.write("api/cart.js", "");
    let mut mcp = world.mcp();
    let ensure = json!({ "name": "web", "command": format!("{SERVER} & cat"), "cwd": "api" });
    mcp.call("task_ensure", ensure);
    print(&mut mcp, "web", "TypeError: cart is null\n    at total (cart.js:4:9)");
    let survived = check(&mut mcp, json!({}));
    assert_verdict(&survived, "ok", "GET / answered 200");
    assert!(text(&survived["hint"]).contains("cart is null"), "{survived}");

    world.write("api/status", "500");
    print(&mut mcp, "web", "TypeError: price is null\n    at total (cart.js:5:9)");
    let problem = &check(&mut mcp, json!({}))["problems"][0];
    assert_eq!(
        [&problem["message"], &problem["file"], &problem["line"]],
        [&json!("TypeError: price is null"), &json!("api/cart.js"), &json!(5)]
    );
    world.write("api/status", "200");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200");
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
