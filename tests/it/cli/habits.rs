//! What people type who come from compose or foreman.

use rustix::process::Signal;
use serde_json::json;

use super::{running::Running, state, succeed};
use crate::support::{World, eventually, pid};

/// Each task notes its start and its stop in the file `order`.
fn stack() -> World {
    let service = |name: &str, needs: &str| {
        format!(
            "[tasks.{name}]\ndepends_on = [{needs}]\nready_log = 'serving'\ncommand = '''
            trap 'echo -{name} >>order; exit' TERM
            [ ! -e {name}-is-broken ] || exit 1
            echo +{name} >>order; echo {name} is serving; sleep 600 & wait'''\n"
        )
    };
    let migrate =
        "[tasks.migrate]\nkind = 'job'\ndepends_on = ['db']\ncommand = 'echo migrate >>order'\n";
    let world = World::new();
    let services = [("web", "'api'"), ("api", "'migrate'"), ("worker", "'migrate'"), ("db", "")];
    world
        .write("tasks.toml", services.map(|(name, needs)| service(name, needs)).concat() + migrate);
    world
}

fn take_order(world: &World) -> Vec<String> {
    let order = world.read("order").lines().map(Into::into).collect();
    world.write("order", "");
    order
}

fn take_starts(world: &World) -> Vec<String> {
    take_order(world).into_iter().filter(|it| !it.starts_with('-')).collect()
}

#[test]
fn several_tasks_stop_dependants_first_and_a_typo_stops_none() {
    let world = stack();
    succeed(&world, &["start"]);
    assert!(succeed(&world, &["ps"]).contains("worker   ready"));
    take_order(&world);
    assert_eq!(world.cli(&["stop", "web", "apj"]).code, 2);
    let stopped = world.json(&["stop", "db", "web", "migrate", "api"]);
    assert_eq!(stopped, json!({ "status": "stopped", "names": ["web", "api", "db"] }));
    assert_eq!(take_order(&world), ["-web", "-api", "-db"]);
    assert_eq!(state(&world, "worker"), "ready");
    assert_eq!(succeed(&world, &["stop", "web", "api"]), "nothing was running\n");
}

#[test]
fn several_tasks_restart_dependencies_first_and_share_one_run_of_a_job() {
    let world = stack();
    succeed(&world, &["start", "web", "worker"]);
    take_order(&world);
    let shown = succeed(&world, &["restart", "web", "worker", "api"]);
    assert_eq!(shown.matches("(restarted)").count(), 3, "{shown}");
    let order = take_order(&world);
    assert_eq!((&*order[0], order.len()), ("migrate", 7), "{order:?}");
    let at = |line| order.iter().position(|it| it == line).unwrap();
    assert!(at("+api") < at("+web"), "{order:?}");

    let group = "[tasks.backend]\ndepends_on = ['api', 'worker']";
    world.write("tasks.toml", world.read("tasks.toml") + group);
    succeed(&world, &["restart", "backend"]);
    assert_eq!(take_starts(&world).iter().filter(|it| *it == "migrate").count(), 1);

    succeed(&world, &["restart", "web", "db"]);
    assert_eq!(take_starts(&world), ["+db", "+web"]);
}

#[test]
fn no_deps_starts_no_dependency_and_runs_no_job() {
    let world = stack();
    for command in [&["start", "api"][..], &["restart", "api"], &["up", "-d", "web"]] {
        succeed(&world, &[command, &["--no-deps"]].concat());
    }
    succeed(&world, &["ensure", "api", "--no-deps"]);
    assert_eq!(take_starts(&world), ["+api", "+api", "+web"]);
    succeed(&world, &["restart", "web", "api", "--no-deps"]);
    assert_eq!(take_starts(&world), ["+api", "+web"]);
}

#[test]
fn ctrl_c_leaves_a_task_that_was_restarted_by_hand_with_what_it_needs() {
    let world = stack();
    let flaw = world.write("worker-is-broken", "");
    let mut up = Running::piped(&world, &["up"]);
    up.expect("web is serving");
    std::fs::remove_file(flaw).unwrap();
    succeed(&world, &["restart", "worker"]);
    up.signal(Signal::TERM);
    up.expect("stopped web, api");
    up.expect("Left running: worker (started by another command) and db (still needed)");
    up.finish();
    let states = ["web", "api", "worker", "db"].map(|name| state(&world, name));
    assert_eq!(states, ["stopped", "stopped", "ready", "ready"]);
}

#[test]
fn an_ensure_of_a_job_that_outlasts_the_wait_is_124() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.test]\nkind = 'job'\ncommand = 'sleep 600'");
    assert_eq!(world.cli(&["ensure", "test", "--wait-secs", "0.2"]).code, 124);
    assert_eq!(world.cli(&["ensure", "test", "--wait-secs", "0"]).code, 0);
}

#[test]
fn another_command_for_a_job_lasts_one_run() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.test]\nkind = 'job'\ncommand = 'echo suite >ran'");
    for again in [&["ensure", "test"][..], &["up", "-d", "test"]] {
        succeed(&world, &["ensure", "test", "--", "echo one >ran"]);
        succeed(&world, again);
        assert_eq!(world.read("ran"), "suite\n");
    }
    let one = world.json(&["ensure", "test", "--wait-secs", "0", "--", "sleep 600"]);
    assert_eq!(world.cli(&["ensure", "test", "--wait-secs", "0"]).code, 2);
    assert_eq!(pid(&world.json(&["status", "test"])), pid(&one));
    assert_eq!(world.json(&["restart", "test"])["task"]["command"], "echo suite >ran");
}

#[test]
fn logs_reads_one_run_or_a_length_of_time() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.count]\nkind = 'job'\ncommand = 'seq $FROM $((FROM + 99))'");
    for from in ["FROM=100", "FROM=200", "FROM=300"] {
        succeed(&world, &["ensure", "count", "-e", from]);
    }
    let logs = |flags: &[&str]| succeed(&world, &[&["logs", "count"], flags].concat());
    assert_eq!(logs(&["--run", "1", "-n", "2"]), "198\n199\n");
    assert_eq!(logs(&["--since", "1h"]).lines().count(), 300);
    assert_eq!(logs(&["--since", "1h", "-f"]).lines().count(), 300);
    assert_eq!(logs(&["--since", "1h", "--run", "2"]).lines().count(), 100);
    assert_eq!(logs(&["--since", "1h", "--grep", "50"]), "150\n250\n350\n");
    eventually("the lines are older than that", || logs(&["--since", "100ms"]).is_empty());
    assert!(world.cli(&["logs", "count", "--run", "9"]).stderr.contains("from 1 to 3"));
    assert_eq!(world.cli(&["logs", "count", "--since", "soon"]).code, 2);
}
