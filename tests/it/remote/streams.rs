//! Following the output of tasks on hosts.

use serde_json::json;

use super::{GATED, HOSTS, Pair, start_gated};
use crate::{
    cli::Running,
    support::{Mcp, eventually},
};

#[test]
fn logs_shows_the_run_that_the_tool_shows_after_a_job_moved_to_a_host() {
    for host in HOSTS {
        let pair = Pair::new();
        pair.here.cli(&["run", "--name", "job", "--wait-secs", "60", "--", "echo here"]);
        pair.here.cli(&[
            "run",
            "--name",
            "job",
            "--host",
            host,
            "--wait-secs",
            "60",
            "--",
            "echo there",
        ]);
        assert_eq!(pair.here.mcp().call("task_logs", json!({ "name": "job" }))["stdout"], "there");
        assert_eq!(pair.here.cli(&["logs", "job"]).stdout, "there\n");
    }
}

#[test]
fn following_gives_each_line_once_and_then_the_end() {
    for host in HOSTS {
        let pair = Pair::new();
        let command = GATED.replace("exit 3", "seq 3000; exit 3");
        pair.here.cli(&[
            "run",
            "--name",
            "job",
            "--host",
            host,
            "--wait-secs",
            "0",
            "--",
            &command,
        ]);
        let mut following = Running::piped(&pair.here, &["logs", "-f", "job"]);
        following.expect("begun\n").expect("running\n");
        pair.there.write("go", "");
        let (code, output) = following.finish();
        let lines: Vec<_> = output.lines().filter(|line| !line.starts_with("==>")).collect();
        let numbers: Vec<_> = (1..=3000).map(|number| number.to_string()).collect();
        assert_eq!((code, lines[0]), (0, "begun"));
        assert!(lines[1..] == numbers, "{output}");
        assert!(output.ends_with("==> job  failed  exit code 3\n"), "{output}");
    }
}

#[test]
fn a_task_on_a_host_has_no_budget_and_hints_for_a_person() {
    let pair = Pair::new();
    let ran = pair.here.cli(&[
        "run",
        "--name",
        "job",
        "--host",
        "box",
        "--wait-secs",
        "60",
        "--",
        "seq 20000",
    ]);
    assert!(ran.stdout.starts_with("[earlier lines are in `taskward logs`]"), "{ran:?}");
    assert_eq!(pair.here.cli(&["logs", "job", "-n", "20000"]).stdout.lines().count(), 20000);
}

#[test]
fn a_task_that_starts_on_a_host_joins_the_following_of_its_project() {
    let pair = Pair::new();
    pair.here.cli(&["ensure", "near", "--wait-secs", "0", "--", "echo first; sleep 600"]);
    let mut following = Running::piped(&pair.here, &["logs", "-f"]);
    following.expect("near | first");
    start_gated(&mut pair.here.mcp(), &pair, "box");
    following.expect("job  | begun");
}

#[test]
fn a_wait_that_is_an_mcp_task_keeps_to_its_cursor() {
    for host in HOSTS {
        let pair = Pair::new();
        let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
        let mut mcp = Mcp::start_stateless(pair.here.command(&["mcp"]), capabilities);
        let command = GATED.replace("exit 3", "echo later");
        mcp.call(
            "task_run",
            json!({ "name": "job", "command": command, "host": host, "wait_secs": 0 }),
        );
        let cursor =
            mcp.call("task_wait", json!({ "name": "job", "pattern": "begun" }))["cursor"].take();
        let id =
            mcp.result("task_wait", json!({ "name": "job", "cursor": cursor }))["taskId"].take();
        pair.there.write("go", "");
        let mut poll = || mcp.request("tasks/get", json!({ "taskId": id }))["result"].take();
        eventually("the task is complete", || poll()["status"] == "completed");
        assert_eq!(poll()["result"]["structuredContent"]["output"], "later");
    }
}
