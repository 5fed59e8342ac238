//! The dashboard's requests, without a browser.

use std::path::Path;

use serde_json::{Value, json};

use super::served::{Events, Served, token};
use crate::support::{World, eventually, text};

fn logs_of(project: &Path, name: &str) -> Value {
    json!({ "project": project, "name": name })
}

fn order(project: &Path, name: &str, action: &str) -> String {
    json!({ "project": project, "name": name, "action": action }).to_string()
}

/// The batches of a log up to the one that holds the line `last`.
fn batches_until(feed: &mut Events, last: &str) -> Vec<Value> {
    let mut batches = Vec::new();
    while !lines(&batches).contains(&last) {
        batches.push(feed.output());
    }
    batches
}

fn lines(batches: &[Value]) -> Vec<&str> {
    batches.iter().flat_map(|it| it["lines"].as_array().unwrap()).map(|row| text(&row[0])).collect()
}

#[test]
fn only_the_page_itself_needs_no_token() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let page = served.send("GET", "/", &[], "");
    let policy = page.header("content-security-policy");
    assert!(
        page.status == 200
            && policy.starts_with("default-src 'none'")
            && !policy.contains("unsafe")
    );
    for request in ["GET events", "POST follow", "POST act", "POST sign-in", "POST sign-out"] {
        let (method, name) = request.split_once(' ').unwrap();
        assert_eq!(served.send(method, &format!("/api/{name}"), &[], "").status, 401, "{request}");
    }
}

#[test]
fn a_link_signs_in_once_and_signing_out_revokes_what_it_gave() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let mut open = world.command(&["--json", "serve", "--open", "--listen", &served.address]);
    let said: Value =
        serde_json::from_slice(&open.env("BROWSER", "none").output().unwrap().stdout).unwrap();
    let (url, code) = text(&said["sign_in"]).split_once("/#code=").unwrap();
    assert_eq!(url, format!("http://{}", served.address));

    assert_eq!(served.get(code, "/api/events").status, 401);
    let session = served.post(code, "/api/sign-in", "").message()["token"].take();
    assert_eq!(served.post(code, "/api/sign-in", "").status, 401);
    assert_eq!(served.post(text(&session), "/api/sign-in", "").status, 401);
    let mut board = served.events(text(&session));
    assert_eq!(board.board()["holder"], world.json(&["token", "list"])["tokens"][0]["name"]);

    served.post(text(&session), "/api/sign-out", "");
    assert_eq!(board.next("board"), None);
    assert_eq!(world.json(&["token", "list"])["tokens"], json!([]));
}

#[test]
fn open_finds_a_server_on_whatever_port_it_took() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let mut open = world.command(&["--json", "serve", "--open", "--listen", "0"]);
    let said: Value =
        serde_json::from_slice(&open.env("BROWSER", "none").output().unwrap().stdout).unwrap();
    assert_eq!(said["url"], format!("http://{}", served.address));
}

#[test]
fn no_link_leads_to_a_port_that_another_program_holds() {
    let world = World::new();
    let address = Served::start(&world, &[]).address.clone();
    let _stranger = std::net::TcpListener::bind(&address).unwrap();
    let mut open = world.command(&["serve", "--open", "--listen", &address]);
    let ran = open.env("BROWSER", "none").output().unwrap();
    assert!(ran.stdout.is_empty() && String::from_utf8_lossy(&ran.stderr).contains("is in use"));
}

#[test]
fn scope_project_and_policy_hold_for_the_dashboard_too() {
    let world = World::new();
    let mine = world.other_project("mine");
    let bound = token(&world, "bound", "write", &["--project", mine.to_str().unwrap()]);
    let (reader, writer) = (token(&world, "r", "read", &[]), token(&world, "w", "write", &[]));
    world.cli(&["ensure", "classified", "--ready-log", "up", "--", "echo up; cat"]);
    world.write(mine.join("tasks.toml"), "[tasks]\nweb = 'cat'");
    let served = Served::start(&world, &[]);
    let stop = order(&world.project, "classified", "stop");

    let board = served.events(&bound).board();
    assert_eq!(board["projects"][0]["tasks"][0]["state"], "declared");
    assert!(!board.to_string().contains("classified"), "{board}");
    let refused = served.follow(&bound, &logs_of(&world.project, "classified")).output();
    assert_eq!(refused["error"]["code"], "not_allowed");
    assert_eq!(served.post(&bound, "/api/act", &stop).status, 403);
    assert_eq!(served.post(&bound, "/api/act", &order(&mine, "web", "start")).status, 200);
    assert_eq!(served.events(&reader).board()["projects"].as_array().unwrap().len(), 2);
    assert_eq!(served.post(&reader, "/api/act", &stop).status, 403);
    world.settings("policy.read_only = true");
    assert_eq!(served.post(&writer, "/api/act", &stop).status, 403);
    assert_eq!(world.json(&["status", "classified"])["task"]["alive"], true);

    let audit = std::fs::read_to_string(world.state().join("audit.log")).unwrap();
    let first: Value = audit.lines().next().unwrap().parse().unwrap();
    assert_eq!((text(&first["token"]), &first["project"]), ("bound", &json!(mine)));
}

#[test]
fn nothing_that_is_printed_after_a_revocation_is_sent() {
    let world = World::new();
    let (served, reader) = (Served::start(&world, &[]), token(&world, "r", "read", &[]));
    world.cli(&["ensure", "echo", "--ready-log", "before", "--", "echo before; cat"]);
    let mut feed = served.follow(&reader, &logs_of(&world.project, "echo"));
    batches_until(&mut feed, "before");

    world.cli(&["token", "revoke", "r"]);
    world.cli(&["input", "echo", "after"]);
    let rest: Vec<_> = std::iter::from_fn(|| feed.next("output")).collect();
    assert_eq!(lines(&rest), [""; 0]);
}

#[test]
fn a_feed_goes_on_from_its_cursor_and_says_what_it_skips() {
    let world = World::new();
    let (served, reader) = (Served::start(&world, &[]), token(&world, "r", "read", &[]));
    let script = "echo up; while read -r count; do seq $count; echo done $count; done";
    world.cli(&["ensure", "count", "--ready-log", "up", "--", script]);
    let path = logs_of(&world.project, "count");
    let mut batches = batches_until(&mut served.follow(&reader, &path), "up");
    let mut resume_after = |count: &str| {
        let (last, cursor) = (format!("done {count}"), batches.last().unwrap()["cursor"].clone());
        world.cli(&["input", "count", count, "--wait-secs", "0"]);
        world.cli(&["wait", "count", "--until", "match", "--pattern", &last]);
        let mut feed = served.follow(
            &reader,
            &json!({ "project": world.project, "name": "count", "cursor": cursor }),
        );
        batches = batches_until(&mut feed, &last);
        let skipped: u64 = batches.iter().map(|it| it["skipped_bytes"].as_u64().unwrap()).sum();
        let shown: usize = lines(&batches).iter().map(|line| line.len() + 1).sum();
        let printed: usize =
            (1..=count.parse().unwrap()).map(|n: u32| n.to_string().len() + 1).sum();
        assert_eq!(skipped as usize + shown, printed + last.len() + 1);
        skipped
    };
    assert_eq!(resume_after("3000"), 0);
    assert!(resume_after("300000") > 0);
}

#[test]
fn a_pane_that_applies_each_batch_has_the_lines_that_logs_shows() {
    let world = World::new();
    let (served, reader) = (Served::start(&world, &[]), token(&world, "r", "read", &[]));
    let script = r#"seq 300; echo up; while read -r text; do printf "$text"; done"#;
    world.cli(&["ensure", "draw", "--ready-log", "up", "--", script]);
    let mut feed = served.follow(&reader, &logs_of(&world.project, "draw"));
    let mut pane: Vec<String> = Vec::new();
    for step in [
        r"a 1\nb 1\nc 1\n",
        r"\033[3Aa 2\nb 2\nc 2\n",
        // One drawing, in three writes.
        r"\033[3Aa 3\n",
        r"b 3\n",
        r"c 3\n",
        r"\033[2Fb 4\n\033[Jc 4\nd 4\n",
        // A shorter one in place of the last, as log-update draws it.
        r"\033[2K\033[1A\033[2K\033[1A\033[2K\033[1A\033[2K\033[Gdone\n",
        r"10\r20\r30\nplain\n",
    ] {
        world.cli(&["input", "draw", step]);
        let logs = world.json(&["logs", "draw", "--tail", "8", "--merged"]);
        let shown: Vec<_> = text(&logs["output"]).lines().collect();
        while pane.len() < 8 || pane[pane.len() - shown.len()..] != shown {
            let batch = feed.output();
            pane.truncate(pane.len() - batch["redrawn"]["stdout"].as_u64().unwrap() as usize);
            pane.extend(lines(&[batch]).into_iter().map(String::from));
        }
    }
    assert_eq!(pane[300..], ["up", "a 3", "done", "30", "plain"]);
}

#[test]
fn what_the_person_has_seen_is_still_news_to_the_agent() {
    let world = World::new();
    let (served, person) = (Served::start(&world, &[]), token(&world, "person", "write", &[]));
    world.cli(&[
        "run",
        "--name",
        "job",
        "--wait-secs",
        "0",
        "--",
        "until [ -e go ]; do sleep 0.05; done; echo bye; exit 3",
    ]);
    let mut board = served.events(&person);
    world.write("go", "");
    while board.board()["projects"][0]["tasks"][0]["state"] != "failed" {}
    batches_until(&mut served.follow(&person, &logs_of(&world.project, "job")), "bye");

    let notices = world.mcp().call("task_list", json!({}))["notices"].to_string();
    assert!(notices.contains("job"), "{notices}");
}

#[test]
fn looking_at_a_task_does_not_keep_it_from_going_idle() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.t]\ncommand = 'echo up; sleep 600'\nidle_timeout = 2");
    let (served, writer) = (Served::start(&world, &[]), token(&world, "w", "write", &[]));
    world.cli(&["ensure", "t", "--wait-secs", "0"]);
    let mut feed = served.follow(&writer, &logs_of(&world.project, "t"));
    batches_until(&mut feed, "up");
    let _board = served.events(&writer);
    eventually("it is idle", || world.json(&["list"])["tasks"][0]["reason_code"] == "idle");
}

#[test]
fn a_call_that_is_stuck_in_file_work_holds_up_no_other_client() {
    let world = World::new();
    let (served, writer) = (Served::start(&world, &[]), token(&world, "w", "write", &[]));
    world.cli(&["ensure", "web", "--", "fixture http 127.0.0.1:0"]);
    let stall = world.stall_check("web");
    std::thread::scope(|scope| {
        let check = scope.spawn(|| served.call(&writer, "task_check", json!({})));
        let stall = std::fs::File::create(stall).unwrap();
        assert_eq!(served.call(&writer, "task_list", json!({}))["tasks"][0]["name"], "web");
        assert!(!check.is_finished());
        drop(stall);
        assert_eq!(check.join().unwrap()["verdict"], "ok");
    });
}
