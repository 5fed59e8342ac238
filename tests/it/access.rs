//! `taskward serve` and `taskward token`: who is admitted, and to what.

mod board;
mod dashboard;
mod hosts;
mod limits;
mod served;
mod tokens;

use rustix::process::Signal;
use serde_json::{Value, json};
use served::{Served, token};

use crate::support::{World, eventually, is_alive, pid, signal, text};

#[test]
fn a_request_without_a_good_token_is_challenged() {
    let world = World::new();
    let (served, good) = (Served::start(&world, &[]), token(&world, "good", "write", &[]));
    let run = json!({ "command": "touch ran" });

    let bare = served.send("POST", "/mcp", &[], "{}");
    assert_eq!(bare.status, 401);
    let challenge = r#"Bearer realm="taskward", scope="tasks:read tasks:write""#;
    assert_eq!(bare.header("www-authenticate"), challenge);
    for wrong in ["tw_0", "e30.e30.", &good[..good.len() - 1], &good.to_uppercase()] {
        let answer = served.begin(wrong, "task_run", &run);
        assert_eq!(answer.status, 401);
        assert!(answer.header("www-authenticate").contains(r#"error="invalid_token""#));
    }
    assert_eq!(served.send("POST", &format!("/mcp?access_token={good}"), &[], "{}").status, 401);
    assert_eq!(served.call(&good, "task_list", json!({}))["tasks"], json!([]));
    assert_eq!(served.send("GET", "/.well-known/oauth-protected-resource", &[], "").status, 404);
}

#[test]
fn both_lifecycles_reach_the_same_tasks_and_a_killed_server_disturbs_none() {
    let world = World::new();
    let (served, writer) = (Served::start(&world, &[]), token(&world, "agent", "write", &[]));
    let client = json!({ "name": "test", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let greeted = served.rpc(&writer, "initialize", hello).message();
    assert_eq!(greeted["result"]["protocolVersion"], "2025-11-25");
    let tools = served.rpc(&writer, "tools/list", json!({})).message();
    assert_eq!(
        tools["result"]["tools"],
        world.mcp().request("tools/list", json!({}))["result"]["tools"]
    );
    let web = json!({ "name": "web", "command": "sleep 600", "wait_secs": 0 });
    served.call(&writer, "task_ensure", web);
    let before = served.call(&writer, "task_wait", json!({ "name": "web", "until": "ready" }));

    drop(served);
    let served = Served::start(&world, &[]);
    let found = served.stateless(&writer, "server/discover", json!({})).message();
    assert!(found["result"]["supportedVersions"].to_string().contains("2026-07-28"), "{found}");
    let status = json!({ "name": "task_status", "arguments": { "name": "web" } });
    let after = served.stateless(&writer, "tools/call", status).message();
    assert_eq!(pid(&after["result"]["structuredContent"]), pid(&before));
    assert!(is_alive(pid(&before)));
}

#[test]
fn a_read_token_reads_everything_and_writes_nothing() {
    let world = World::new();
    let (served, reader) = (Served::start(&world, &[]), token(&world, "viewer", "read", &[]));
    world.cli(&["ensure", "web", "--ready-log", "up", "--", "echo up; cat"]);

    let web = json!({ "name": "web" });
    assert_eq!(served.call(&reader, "task_list", json!({}))["tasks"][0]["name"], "web");
    assert_eq!(served.call(&reader, "task_status", web.clone())["task"]["alive"], true);
    assert_eq!(text(&served.call(&reader, "task_logs", web.clone())["stdout"]).trim(), "up");
    let ready = json!({ "name": "web", "until": "ready" });
    assert_eq!(served.call(&reader, "task_wait", ready)["outcome"], "ready");
    let glance = json!({ "name": "web", "wait_secs": 0 });
    assert_eq!(served.call(&reader, "task_check", glance)["problems"], json!([]));
    for (tool, arguments) in [
        ("task_check", json!({ "name": "web", "path": "/reset" })),
        ("task_check", json!({ "path": 7 })),
        ("task_ensure", json!({ "name": "web", "force": true })),
        ("task_ensure", json!({ "nonsense": 1 })),
        ("task_run", json!({ "command": "true" })),
        ("task_stop", web.clone()),
        ("task_input", json!({ "name": "web", "signal": "INT" })),
    ] {
        let answer = served.begin(&reader, tool, &arguments);
        assert_eq!(answer.status, 403, "{tool}");
        let challenge = answer.header("www-authenticate");
        assert!(challenge.contains(r#"error="insufficient_scope", scope="tasks:write""#));
    }

    let stop = r#""method":"tools/call","params":{"name":"task_stop","arguments":{"name":"web"}}"#;
    let in_batch = format!(r#"[{{"jsonrpc":"2.0","id":1,{stop}}}]"#);
    assert_eq!(served.post(&reader, "/mcp", &in_batch).status, 400);
    let said_twice = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping",{stop}}}"#);
    assert_eq!(served.post(&reader, "/mcp", &said_twice).status, 403);
    let task = &world.json(&["status", "web"])["task"];
    assert_eq!((&task["alive"], &task["run"]), (&json!(true), &json!(1)));
}

#[test]
fn a_bound_token_sees_and_names_no_other_project() {
    let world = World::new();
    let mine = world.other_project("mine");
    let bound = token(&world, "bound", "write", &["--project", mine.to_str().unwrap()]);
    let (served, free) = (Served::start(&world, &[]), token(&world, "free", "write", &[]));
    let secret = json!({ "name": "classified", "command": "sleep 600", "port": 0, "wait_secs": 0 });
    served.call(&free, "task_ensure", secret);
    let waiting = json!({ "name": "task_wait", "arguments": { "name": "classified" } });
    let ticket =
        served.stateless(&free, "tools/call", waiting).message()["result"]["taskId"].take();
    assert!(ticket.is_string());
    std::os::unix::fs::symlink(&world.project, mine.join("link")).unwrap();

    let ran = served.call(&bound, "task_run", json!({ "command": "pwd", "wait_secs": 60 }));
    assert_eq!(text(&ran["output"]).trim(), mine.to_str().unwrap());
    let listed = served.call(&bound, "task_list", json!({ "all": true }));
    assert_eq!(listed["tasks"].as_array().unwrap().len(), 1, "{listed}");
    let refusal = |tool, arguments: Value| {
        let result = served.begin(&bound, tool, &arguments).message()["result"].take();
        serde_json::from_str::<Value>(text(&result["content"][0]["text"])).unwrap()["error"].take()
    };
    assert_eq!(refusal("task_logs", json!({ "name": "classified" }))["code"], "not_found");
    let missing = refusal("task_list", json!({ "cwd": "/no/such/folder" }));
    assert_eq!(missing["code"], "not_allowed");
    for cwd in [world.project.to_str().unwrap(), "../project", "link", "..", "~"] {
        assert_eq!(refusal("task_stop", json!({ "all": true, "cwd": cwd })), missing, "{cwd}");
    }
    world.settings("[hosts.box]\nexec = ['env']");
    let remote = refusal("task_list", json!({ "all": true, "host": "box" }));
    assert!(remote["code"].is_string() && !remote.to_string().contains("classified"), "{remote}");
    for method in ["tasks/get", "tasks/cancel"] {
        let answer = served.stateless(&bound, method, json!({ "taskId": ticket })).message();
        assert!(text(&answer["error"]["message"]).contains("unknown"), "{answer}");
    }

    served.call(&free, "task_input", json!({ "name": "classified", "signal": "KILL" }));
    world.cli(&["wait", "classified"]);
    let later = served.call(&bound, "task_list", json!({ "all": true }));
    assert!(!later.to_string().contains("classified"), "{later}");
}

#[test]
fn a_bound_token_works_anywhere_in_its_own_folder() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let in_repository = world.other_project("repository").join("part");
    for (name, folder) in [("plain", world.root.join("plain")), ("part", in_repository)] {
        world.write(folder.join("src/file"), "");
        world.write(folder.join("nested/.git"), "");
        let bound = token(&world, name, "write", &["--project", folder.to_str().unwrap()]);
        for cwd in [".", "src"] {
            let job = json!({ "command": "pwd", "cwd": cwd, "wait_secs": 60 });
            let ran = served.call(&bound, "task_run", job);
            assert_eq!(std::path::Path::new(text(&ran["output"]).trim()), folder.join(cwd));
            assert!(ran["task"]["project"].is_null(), "{ran}");
        }
        for cwd in ["..", "nested"] {
            let refused = served.begin(&bound, "task_list", &json!({ "cwd": cwd })).message();
            assert!(refused.to_string().contains("not_allowed"), "{refused}");
        }
    }
}

#[test]
fn one_token_cannot_cancel_the_wait_of_another() {
    let world = World::new();
    let (writer, reader) = (token(&world, "w", "write", &[]), token(&world, "r", "read", &[]));
    let served = Served::start(&world, &[]);
    served.call(
        &writer,
        "task_run",
        json!({ "name": "job", "command": "sleep 600", "wait_secs": 0 }),
    );
    let waiting = json!({ "name": "task_wait", "arguments": { "name": "job" } });
    let id = served.stateless(&writer, "tools/call", waiting).message()["result"]["taskId"].take();
    let ask = |token, method| served.stateless(token, method, json!({ "taskId": id }));

    assert_eq!(ask("tw_0", "tasks/get").status, 401);
    assert_eq!(ask(&reader, "tasks/cancel").status, 200);
    assert_eq!(ask(&reader, "tasks/get").message()["result"]["status"], "cancelled");
    assert_eq!(ask(&writer, "tasks/get").message()["result"]["status"], "working");
    assert_eq!(world.json(&["status", "job"])["task"]["alive"], true);
}

#[test]
fn a_notice_is_said_once_to_each_token() {
    let world = World::new();
    let (writer, reader) = (token(&world, "w", "write", &[]), token(&world, "r", "read", &[]));
    let served = Served::start(&world, &[]);
    let web = json!({ "name": "web", "command": "echo up; exec sleep 600", "ready_log": "up" });
    signal(pid(&served.call(&writer, "task_ensure", web)), Signal::KILL);
    let notices = |token| served.call(token, "task_list", json!({}))["notices"].take();

    eventually("the reader is told", || notices(&reader).to_string().contains("web"));
    assert_eq!(notices(&reader), Value::Null);
    served.call(&reader, "task_logs", json!({ "name": "web" }));
    // Even a writer who has yet to connect still hears of it: the reader only looked on.
    let late = token(&world, "late", "write", &[]);
    for token in [&late, &writer] {
        assert!(notices(token).to_string().contains("web"));
        assert_eq!(notices(token), Value::Null);
    }
}

#[test]
fn writes_are_audited_without_their_secrets_in_a_bounded_log() {
    let world = World::new();
    let (served, writer) = (Served::start(&world, &[]), token(&world, "ci", "write", &[]));
    let log = world.state().join("audit.log");
    let job = json!({ "name": "cat", "command": "cat", "interactive": true, "env": { "KEY": "hunter2" }, "wait_secs": 0 });
    served.call(&writer, "task_run", job);
    served.call(&writer, "task_list", json!({}));
    served.call(&writer, "task_input", json!({ "name": "cat", "input": "hunter2" }));

    let written = std::fs::read_to_string(&log).unwrap();
    assert!(!written.contains("hunter2") && !written.contains(&writer), "{written}");
    let entries: Vec<Value> = written.lines().map(|it| it.parse().unwrap()).collect();
    let who_what: Vec<_> =
        entries.iter().map(|it| (text(&it["token"]), text(&it["tool"]))).collect();
    assert_eq!(who_what, [("ci", "task_run"), ("ci", "task_input")]);
    assert_eq!(entries[0]["arguments"]["command"], "cat");

    world.write(&log, "\n".repeat(1 << 20));
    served.call(&writer, "task_stop", json!({ "name": "cat" }));
    assert_eq!(std::fs::read_to_string(&log).unwrap().lines().count(), 1);
    assert_eq!(log.with_extension("log.1").metadata().unwrap().len(), 1 << 20);

    std::fs::remove_file(&log).unwrap();
    std::fs::create_dir(&log).unwrap();
    assert_eq!(served.begin(&writer, "task_ensure", &json!({ "name": "cat" })).status, 500);
    assert_eq!(world.json(&["status", "cat"])["task"]["state"], "stopped");
}

#[test]
fn the_policy_flags_and_the_reload_are_those_of_mcp() {
    let world = World::new();
    let declare =
        |word| world.write("tasks.toml", format!("[tasks]\nweb = 'echo {word} > said; cat'"));
    declare("one");
    let writer = token(&world, "w", "write", &[]);
    let served = Served::start(&world, &["--declared-only", "--up"]);
    assert_eq!(world.await_line("said"), "one");

    let refused = served.begin(&writer, "task_run", &json!({ "command": "true" })).message();
    assert!(refused.to_string().contains("declared-only"), "{refused}");
    declare("two");
    eventually("the task is restarted", || world.read("said") == "two\n");
}
