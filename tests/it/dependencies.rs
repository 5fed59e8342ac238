//! A stack comes up in order, and goes down in reverse.

use serde_json::json;

use crate::support::{World, eventually, pid, text};

const STACK: &str = r#"
[tasks.db]
command = "echo db >> order; exec fixture http 127.0.0.1:$PORT"
port = "auto"
stop_command = "echo db >> stops"

[tasks.migrate]
kind = "job"
command = "echo migrate >> order"
depends_on = ["db"]

[tasks."web:dev"]
command = "echo web >> order; echo $TASK_DB_PORT $TASK_DB_URL $DSN > seen; exec fixture http 127.0.0.1:0"
depends_on = ["migrate"]
env.DSN = "db://localhost:${TASK_DB_PORT}"
stop_command = "echo web >> stops"

[tasks.proxy]
kind = "job"
command = "echo $TASK_WEB_DEV_URL"
depends_on = ["web:dev"]
"#;

#[test]
fn dependencies_come_first_and_hand_on_their_ports() {
    let world = World::new();
    world.write("tasks.toml", STACK);
    let mut mcp = world.mcp();
    let web = mcp.call("task_ensure", json!({ "name": "web:dev" }));
    assert_eq!((text(&web["task"]["state"]), web.get("notices")), ("ready", None));
    assert_eq!(world.read("order"), "db\nmigrate\nweb\n");
    let db = mcp.call("task_status", json!({ "name": "db" }))["task"].take();
    assert_eq!(
        world.read("seen"),
        format!("{0} {1} db://localhost:{0}\n", db["ports"][0], text(&db["url"]))
    );
    assert_eq!(mcp.call("task_ensure", json!({ "name": "proxy" }))["output"], web["task"]["url"]);

    assert_eq!(mcp.call("task_stop", json!({ "all": true }))["names"], json!(["web:dev", "db"]));
    assert_eq!(world.read("stops"), "web\ndb\n");
}

#[test]
fn a_job_runs_again_only_when_its_dependant_is_started() {
    let world = World::new();
    world.write("tasks.toml", STACK);
    let mut servers: Vec<_> = (0..6).map(|_| world.mcp()).collect();
    let calls: Vec<_> = servers
        .iter_mut()
        .map(|mcp| mcp.begin("task_ensure", json!({ "name": "web:dev" })))
        .collect();
    servers.iter_mut().zip(calls).for_each(|(mcp, id)| drop(mcp.finish(id)));
    assert_eq!(world.read("order"), "db\nmigrate\nweb\n");

    let mcp = &mut servers[0];
    mcp.call("task_stop", json!({ "name": "db" }));
    assert_eq!(mcp.call("task_ensure", json!({ "name": "web:dev" }))["status"], "already_running");
    assert_eq!(world.read("order"), "db\nmigrate\nweb\ndb\n");
    mcp.call("task_ensure", json!({ "name": "web:dev", "force": true }));
    assert_eq!(world.read("order"), "db\nmigrate\nweb\ndb\nmigrate\nweb\n");
}

#[test]
fn independent_dependencies_start_together() {
    let world = World::new();
    world.write(
        "tasks.toml",
        r#"[tasks]
        a = { kind = "job", command = "touch a; until test -e b; do sleep 0.02; done" }
        b = { kind = "job", command = "touch b; until test -e a; do sleep 0.02; done" }
        web = { command = "fixture http 127.0.0.1:0", depends_on = ["a", "b"] }"#,
    );
    assert_eq!(world.json(&["ensure", "web"])["task"]["state"], "ready");
}

#[test]
fn a_failed_dependency_answers_at_once_with_its_own_output() {
    let world = World::new();
    world.write(
        "tasks.toml",
        r#"[tasks]
        slow = { command = "sleep 600", ready_log = "never" }
        migrate = { kind = "job", command = "echo 'table users exists' >&2; exit 3" }
        api = { command = "touch started", depends_on = ["migrate"] }
        web = { command = "touch started", depends_on = ["slow", "api"] }"#,
    );
    let mut mcp = world.mcp();
    let message =
        mcp.refusal("task_ensure", json!({ "name": "web", "wait_secs": 600 }), "dependency_failed");
    assert!(
        message.contains("needs migrate, which failed with exit code 3")
            && message.ends_with("table users exists"),
        "{message}"
    );
    assert!(!world.project.join("started").exists());
    let status = mcp.call("task_status", json!({ "name": "web" }));
    assert_eq!(
        (text(&status["task"]["state"]), status["task"].get("exit_code"), status.get("notices")),
        ("failed", None, None)
    );
}

#[test]
fn the_stack_comes_up_after_the_caller_has_gone() {
    let world = World::new();
    world.write(
        "tasks.toml",
        r#"[tasks]
        db = { command = "sleep 600", ready_command = "test -e go" }
        web = { command = "echo up > started; sleep 600", depends_on = ["db"] }"#,
    );
    let waiting = world.mcp().call("task_ensure", json!({ "name": "web", "wait_secs": 0.1 }));
    assert_eq!((text(&waiting["task"]["state"]), waiting["task"].get("pid")), ("starting", None));
    assert!(text(&waiting["hint"]).contains("waiting for db"), "{waiting}");
    world.write("go", "");
    assert_eq!(world.await_line("started"), "up");
}

#[test]
fn a_waiting_dependant_follows_a_restart_of_its_dependency_and_can_be_stopped() {
    let world = World::new();
    world.write(
        "tasks.toml",
        r#"[tasks]
        db = { command = "sleep 600", ready_command = "test -e go" }
        a = { command = "sleep 600", depends_on = ["db"] }
        b = { command = "touch started", depends_on = ["db"] }"#,
    );
    let mut mcp = world.mcp();
    for arguments in
        [json!({ "name": "a" }), json!({ "name": "b" }), json!({ "name": "db", "force": true })]
    {
        let mut arguments = arguments;
        arguments["wait_secs"] = 0.into();
        mcp.call("task_ensure", arguments);
    }
    assert_eq!(mcp.call("task_stop", json!({ "name": "b" }))["status"], "stopped");
    world.write("go", "");
    eventually("a has started", || {
        mcp.call("task_status", json!({ "name": "a" }))["task"].get("pid").is_some()
    });
    assert!(
        pid(&mcp.call("task_status", json!({ "name": "db" }))) > 0
            && !world.project.join("started").exists()
    );
}

#[test]
fn a_cycle_and_an_unknown_name_are_named() {
    for (needs, words) in [("a", "a -> b -> a"), ("c", "\"c\"")] {
        let world = World::new();
        world.write("tasks.toml", format!("[tasks]\na = {{ command = 'x', depends_on = 'b' }}\nb = {{ command = 'x', depends_on = '{needs}' }}"));
        let message = world.mcp().refusal("task_ensure", json!({ "name": "a" }), "config_error");
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_dependant_is_stale_once_its_dependency_has_moved() {
    let world = World::new();
    world.write("tasks.toml", STACK);
    let mut mcp = world.mcp();
    assert_eq!(mcp.call("task_ensure", json!({ "name": "web:dev" }))["task"].get("stale"), None);
    mcp.call("task_ensure", json!({ "name": "db", "port": crate::support::free_port() }));
    let again = mcp.call("task_ensure", json!({ "name": "web:dev" }));
    assert!(
        again["task"]["stale"] == true && text(&again["hint"]).contains("db has since left"),
        "{again}"
    );
    assert_eq!(
        mcp.call("task_ensure", json!({ "name": "web:dev", "force": true }))["task"].get("stale"),
        None
    );
}
