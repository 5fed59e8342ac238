//! `memory_limit`, for a task's whole tree.

use crate::support::{World, eventually, text};

/// Fills as many MiB as its first argument says, and shares them with as many children as its second.
const PROGRAM: &str = r#"
$| = 1;
my ($mib, $children) = @ARGV;
my @blocks;
vec($blocks[$_], (1 << 20) - 1, 8) = 1 for 1 .. $mib;
fork or sleep for 1 .. $children;
print "filled\n";
sleep 2;
print "lasted\n";
sleep;
"#;

fn declare(world: &World, keys: &str) {
    world.write("fill.pl", PROGRAM);
    world.write("tasks.toml", format!("[tasks.big]\nmemory_limit = '100MiB'\n{keys}"));
}

#[test]
fn processes_that_pass_it_together_fail_the_run_and_the_restart_policy_applies() {
    let world = World::new();
    declare(
        &world,
        "command = 'perl fill.pl 70 0 & fixture setsid perl fill.pl 70 0'\nrestart = 'on_failure'\nmax_restarts = 1",
    );
    world.cli(&["ensure", "big", "--wait-secs", "0"]);
    eventually("it has failed", || world.json(&["status", "big"])["task"]["state"] == "failed");
    let history = world.json(&["status", "big"])["task"]["history"].clone();
    assert_eq!(history.as_array().unwrap().len(), 2);
    assert_eq!([&history[0]["state"], &history[0]["reason_code"]], ["failed", "memory_limit"]);
    let reason = text(&history[0]["reason"]);
    assert!(reason.ends_with("MiB of memory, over its memory_limit of 100.0 MiB"), "{reason}");
}

#[test]
fn a_task_that_waits_for_its_restart_names_the_limit() {
    let world = World::new();
    declare(&world, "command = 'perl fill.pl 120 0'\nwatch = ['fill.pl']");
    world.cli(&["ensure", "big", "--wait-secs", "0"]);
    let reason = "it passed its memory_limit; it restarts when a watched file changes";
    eventually(reason, || world.json(&["status", "big"])["task"]["reason"] == reason);
}

#[test]
fn shared_pages_count_once() {
    let world = World::new();
    declare(&world, "command = 'perl fill.pl 50 5'");
    world.cli(&["ensure", "big", "--wait-secs", "0"]);
    let waited = world.json(&["wait", "big", "--until", "match", "--pattern", "lasted"]);
    assert_eq!(waited["outcome"], "matched", "{waited}");
}
