//! All that this machine says to a host goes through one session.

use std::{fs, net::TcpStream, process::Command};

use serde_json::json;

use super::{Pair, start_gated};
use crate::{
    cli::Running,
    support::{eventually, fetch, kill, pid, text},
};

fn sessions(pair: &Pair) -> usize {
    pair.there.read("../sessions").lines().count()
}

#[test]
fn many_tasks_callers_followers_and_connections_share_one_session() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    let ensure = |number| {
        let command = "fixture http 127.0.0.1:0 announce";
        mcp.begin("task_ensure", json!({ "name": format!("s{number}"), "host": "box", "command": command, "wait_secs": 60 }))
    };
    let calls: Vec<_> = (0..12).map(ensure).collect();
    let servers: Vec<_> = calls.into_iter().map(|call| mcp.finish(call)).collect();
    let mut following = Running::piped(&pair.here, &["logs", "-f", "s0"]);
    following.expect("listening on");
    let url = |server| text(&servers[server as usize]["task"]["url"]).trim_end_matches('/');
    let _idle: Vec<_> =
        (0..12).map(|_| TcpStream::connect(&url(0)["http://".len()..]).unwrap()).collect();
    for server in 1..12 {
        assert_eq!(fetch(url(server)), pid(&servers[server as usize]).to_string());
    }
    assert_eq!(pair.here.json(&["list"])["tasks"].as_array().unwrap().len(), 12);
    assert_eq!(sessions(&pair), 1);
    assert!(pair.here.cli(&["doctor"]).stdout.contains("a shared session is open to box"));
}

#[test]
fn jobs_and_stops_on_a_host_without_taskward_share_one_session() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    let stubborn =
        "trap 'echo asked > asked' TERM; echo ran > runs; until [ -e go ]; do sleep 0.05; done";
    mcp.call(
        "task_run",
        json!({ "name": "slow", "host": "bare", "command": stubborn, "wait_secs": 0 }),
    );
    pair.there.await_line("runs");
    let stop = mcp.begin("task_stop", json!({ "name": "slow" }));
    pair.there.await_line("asked");
    let run = |number| {
        let command = format!("seq {number} 20000");
        mcp.begin("task_run", json!({ "name": format!("j{number}"), "host": "bare", "command": command, "wait_secs": 60 }))
    };
    for (number, call) in (0..12).map(run).collect::<Vec<_>>().into_iter().enumerate() {
        let ran = mcp.finish(call);
        assert_eq!(ran["task"]["name"], format!("j{number}"));
        assert!(text(&ran["output"]).ends_with("20000"), "{ran}");
    }
    pair.there.write("go", "");
    assert_eq!(mcp.finish(stop)["status"], "stopped");
    assert_eq!(sessions(&pair), 1);
}

#[test]
fn a_wait_outlives_the_process_that_holds_the_session() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    start_gated(&mut mcp, &pair, "box");
    let wait = mcp.begin("task_wait", json!({ "name": "job", "wait_secs": 60 }));
    mcp.call("task_status", json!({ "name": "job" }));
    let processes = Command::new("ps").args(["-eww", "-o", "pid=,args="]).output().unwrap().stdout;
    let own_link = format!(" link {}/links/", pair.here.state().display());
    let processes = String::from_utf8_lossy(&processes);
    let link = processes.lines().find(|line| line.contains(&own_link)).unwrap();
    kill(link.split_whitespace().next().unwrap().parse().unwrap());
    pair.there.write("go", "");
    assert_eq!(mcp.finish(wait)["task"]["exit_code"], 3);
    assert_eq!(sessions(&pair), 2);
}

#[test]
fn a_forwarder_does_not_make_deleted_state_again() {
    let pair = Pair::new();
    let command = "fixture http 127.0.0.1:0 announce";
    let ensure = json!({ "name": "web", "host": "box", "command": command, "wait_secs": 60 });
    let ensured = pair.here.mcp().call("task_ensure", ensure);
    // An answer through the forwarder shows that it has finished starting.
    fetch(text(&ensured["task"]["url"]).trim_end_matches('/'));
    // The folder goes in one step, so that nothing finds it half deleted.
    let deleted = pair.here.root.join("deleted");
    fs::rename(pair.here.state(), &deleted).unwrap();
    eventually("it is deleted", || fs::remove_dir_all(&deleted).is_ok());
    pair.cut();
    eventually("the forwarder and the link have ended", || !pair.here.is_inhabited());
    assert!(!pair.here.state().join("links").exists());
}

#[test]
fn an_upgrade_on_the_host_takes_over_at_the_next_call() {
    let pair = Pair::new();
    let install = || {
        let draft = pair.there.root.join("bin/draft");
        assert!(
            Command::new("cp").arg(&pair.there.program).arg(&draft).status().unwrap().success()
        );
        fs::rename(draft, pair.there.root.join("bin/taskward")).unwrap();
    };
    let list = || assert_eq!(pair.here.json(&["list", "--host", "box"])["tasks"], json!([]));
    install();
    (0..2).for_each(|_| list());
    assert_eq!(sessions(&pair), 1);
    install();
    list();
    assert_eq!(sessions(&pair), 2);
}
