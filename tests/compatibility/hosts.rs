//! One version is another's remote host, and remote tasks outlast an upgrade.

use std::{net::TcpStream, path::Path};

use serde_json::json;

use crate::{
    steps::{
        Follower, SERVER, assert_keeper_is, assert_notice_of_job, complete_mcp_task, ensure_web,
        listed, start_job, tasks_client, url, world_with,
    },
    support::{World, eventually, fetch, is_alive, pid, text},
};

const HOST: Option<&str> = Some("box");

/// This machine, and its host `box`: a command prefix that gives a shell with another home.
fn machines(local: &Path, remote: &Path) -> (World, World) {
    let (here, there) = (world_with(local), World::new());
    let prefix = [
        "env".to_owned(),
        format!("HOME={}", there.home.display()),
        format!("TMPDIR={}", there.root.join("tmp").display()),
    ];
    let dir = &there.project;
    here.settings(&format!("[hosts.box]\nexec = {prefix:?}\ndir = {dir:?}\nprogram = {remote:?}"));
    (here, there)
}

fn await_closed(url: &str) {
    let address = url.trim_start_matches("http://");
    eventually("the forwarded port is closed", || TcpStream::connect(address).is_err());
}

pub fn a_service_is_reached_through_its_forwarded_url(local: &Path, remote: &Path) {
    let (here, _there) = machines(local, remote);
    let mut mcp = here.mcp();
    let first = ensure_web(&mut mcp, HOST);
    assert_keeper_is(remote, &first);
    assert!(!url(&first).ends_with(&format!(":{}", first["task"]["ports"][0])), "{first}");
    assert_eq!(fetch(url(&first)), format!("hello{}", pid(&first)));

    assert_eq!(ensure_web(&mut mcp, HOST)["status"], "already_running");
    assert_eq!(mcp.call("task_check", json!({}))["verdict"], "ok");
    assert_eq!(
        listed(&mut mcp, json!({}), &["name", "host", "state", "url"]),
        json!([["web", "box", "ready", url(&first)]])
    );
    let second = here.json(&["restart", "web"]);
    assert_eq!(second["task"]["run"], 2, "{second}");
    assert_eq!(fetch(url(&first)), format!("hello{}", pid(&second)));

    assert_eq!(mcp.call("task_stop", json!({ "name": "web" }))["status"], "stopped");
    assert!(!is_alive(pid(&second)));
    await_closed(url(&first));
}

pub fn a_job_is_run_read_followed_and_awaited(local: &Path, remote: &Path) {
    let (here, there) = machines(local, remote);
    let mut mcp = here.mcp();
    let begun = start_job(&mut mcp, HOST);
    assert_keeper_is(remote, &begun);
    assert_eq!(mcp.call("task_logs", json!({ "name": "job" }))["stdout"], "begun");
    let follower = Follower::start(&here, "job");
    assert_eq!(follower.next_line(), "begun");

    let wait = mcp.begin("task_wait", json!({ "name": "job", "wait_secs": 3600 }));
    there.write("go", "");
    let waited = mcp.finish(wait);
    assert_eq!(
        (&waited["task"]["exit_code"], text(&waited["output"])),
        (&json!(3), "begun\nended")
    );
    assert_eq!(follower.next_line(), "ended");
    follower.assert_ends();
    let since = mcp.call("task_logs", json!({ "name": "job", "cursor": begun["cursor"] }));
    assert_eq!(since["stdout"], "ended");
    assert_eq!(here.cli(&["wait", "job"]).code, 3);

    let cat = json!({ "host": HOST, "command": "cat", "interactive": true, "wait_secs": 0 });
    mcp.call("task_run", cat);
    mcp.call("task_input", json!({ "name": "cat", "input": "typed", "eof": true }));
    assert_eq!(mcp.call("task_wait", json!({ "name": "cat" }))["output"], "typed");
    mcp.refusal("task_status", json!({ "name": "missing", "host": HOST }), "not_found");
}

pub fn a_declared_entry_runs_with_its_dependency(local: &Path, remote: &Path) {
    let (here, _there) = machines(local, remote);
    here.write(".env", "GREETING=hello");
    let tasks = format!(
        r#"
        [tasks.seed]
        host = "box"
        kind = "job"
        command = "echo seeded > seed"

        [tasks.web]
        host = "box"
        command = "test -e seed && {SERVER}"
        port = "auto"
        env_file = ".env"
        depends_on = ["seed"]
        ready_http = "/"
        restart = "on_failure"
        "#
    );
    here.write("tasks.toml", tasks);
    assert_eq!(here.cli(&["up", "-d"]).code, 0);
    let first = here.json(&["status", "web"]);
    assert_keeper_is(remote, &first);
    assert_eq!(fetch(url(&first)), format!("hello{}", pid(&first)));

    here.write(".env", "GREETING=again");
    assert_eq!(here.json(&["status", "web"])["task"]["stale"], true);
    let second = here.json(&["ensure", "web"]);
    assert_eq!(second["changed"], json!(["env_file"]), "{second}");
    assert_eq!(fetch(url(&first)), format!("again{}", pid(&second)));
    assert_eq!(
        listed(&mut here.mcp(), json!({}), &["name", "host", "state"]),
        json!([["seed", "box", "completed"], ["web", "box", "ready"]])
    );

    assert_eq!(here.json(&["down"])["names"], json!(["web"]));
    assert!(!is_alive(pid(&second)));
}

pub fn the_end_of_a_job_is_a_notice(local: &Path, remote: &Path) {
    let (here, there) = machines(local, remote);
    let mut mcp = here.mcp();
    start_job(&mut mcp, HOST);
    there.write("go", "");
    assert_notice_of_job(&mut mcp);
}

/// The released forwarders go on running here: they hold the forwarded port, and bring the news.
pub fn remote_tasks_outlast_an_upgrade_of_this_machine(released: &Path, current: &Path) {
    let (mut here, there) = machines(released, released);
    let first = ensure_web(&mut here.mcp(), HOST);
    let cursor = start_job(&mut here.mcp(), HOST)["cursor"].take();

    here.program = current.into();
    let mut mcp = here.mcp();
    assert_eq!(
        listed(&mut mcp, json!({}), &["name", "host", "state", "url"]),
        json!([["job", "box", "running", null], ["web", "box", "ready", url(&first)]])
    );
    let found = ensure_web(&mut mcp, HOST);
    assert_eq!((text(&found["status"]), url(&found)), ("already_running", url(&first)));
    assert_eq!(fetch(url(&first)), format!("hello{}", pid(&first)));
    let second = here.json(&["restart", "web"]);
    assert_eq!(fetch(url(&first)), format!("hello{}", pid(&second)));

    there.write("go", "");
    assert_notice_of_job(&mut mcp);
    let since = mcp.call("task_logs", json!({ "name": "job", "cursor": cursor }));
    assert_eq!(since["stdout"], "ended");

    assert_eq!(mcp.call("task_stop", json!({ "all": true }))["names"], json!(["web"]));
    assert!(!is_alive(pid(&second)));
    await_closed(url(&first));
}

pub fn an_mcp_task_for_a_remote_job_outlasts_an_upgrade(released: &Path, current: &Path) {
    // On a host without taskward, the job's files there and the copy of its log here are state too.
    for remote in [released, Path::new("/missing")] {
        let (mut here, there) = machines(released, remote);
        let begun = start_job(&mut here.mcp(), HOST);
        let id = tasks_client(&here).result("task_wait", json!({ "name": "job" }))["taskId"].take();

        here.program = current.into();
        assert_eq!(pid(&here.json(&["status", "job"])), pid(&begun));
        assert_eq!(complete_mcp_task(&here, text(&id), &there)["output"], "begun\nended");
        assert_eq!(here.json(&["logs", "job"])["stdout"], "begun\nended");
    }
}

pub fn a_queued_job_is_starting_to_the_released_version(released: &Path, current: &Path) {
    let (mut here, mut there) = machines(current, current);
    let mut mcp = here.mcp();
    let states = ["holder", "waiter"].map(|name| {
        let job = json!({ "name": name, "host": HOST, "command": "sleep 600", "queue": "q", "wait_secs": 0 });
        mcp.call("task_run", job)["task"].take()
    });
    assert_eq!((&states[1]["state"], states[1].get("is_queued")), (&json!("queued"), None));

    (here.program, there.program) = (released.into(), released.into());
    for world in [&here, &there] {
        let task = world.json(&["status", "waiter"])["task"].take();
        assert_eq!(task["state"], "starting");
        assert_eq!(task["waiting_for"], "a slot in the queue q (place 1; held by holder)");
    }
}
