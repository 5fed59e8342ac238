use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use super::{ECHO, running::Running, succeed};
use crate::support::{World, eventually, text};

fn run_to_end(world: &World, name: &str, command: &str) {
    world.cli(&["run", "--name", name, "--wait-secs", "60", "--", command]);
}

fn start(world: &World, name: &str, command: &str) {
    let command = format!("echo {name} is on; {command}");
    // An ensure may return early for a task that shows a prompt.
    if world.cli(&["ensure", name, "--ready-log", "is on", "--", &command]).code != 0 {
        succeed(world, &["wait", name, "--until", "ready"]);
    }
}

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_person_has_no_budget_unless_asking_for_one() {
    let world = World::new();
    run_to_end(&world, "count", "seq 20000");
    assert_eq!(succeed(&world, &["logs", "count"]).lines().count(), 50);
    assert!(succeed(&world, &["logs", "count", "-n", "4000000000"]) == numbers(20000));
    assert_eq!(succeed(&world, &["logs", "count", "--grep", "^1999[89]"]), "19998\n19999\n");
    assert!(succeed(&world, &["logs", "count", "--max-bytes", "100"]).len() <= 101);
    let page = world.json(&["logs", "count", "-n", "2"]);
    assert_eq!((&page["stdout"], &page["stderr"]), (&json!("19999\n20000"), &json!("")));
}

#[test]
fn without_a_name_all_tasks_are_shown_in_order_of_time() {
    let world = World::new();
    assert_eq!(succeed(&world, &["logs"]), "");
    start(&world, "web", ECHO);
    run_to_end(&world, "café", "echo between");
    succeed(&world, &["input", "web", "more"]);
    assert_eq!(succeed(&world, &["logs"]), "web  | web is on\ncafé | between\nweb  | got more\n");
    assert_eq!(world.cli(&["logs", "-f", "web", "nobody"]).code, 2);
}

#[test]
fn colours_are_kept_only_on_a_terminal() {
    let world = World::new();
    run_to_end(&world, "paint", r"printf '\033]0;title\a\033[31mred\033[0m\n'");
    assert_eq!(succeed(&world, &["logs", "paint"]), "red\n");
    let shown = Running::on_terminal(&world, &["logs", "paint"]).finish().1;
    assert_eq!(shown, "\x1b[0;31mred\x1b[0m\r\n");
}

#[test]
fn following_goes_across_restarts_and_ends_with_the_task() {
    let world = World::new();
    start(&world, "web", ECHO);
    let mut logs = Running::piped(&world, &["logs", "-f", "web"]);
    logs.expect("web is on\n");
    succeed(&world, &["restart", "web"]);
    logs.expect("==> web  stopped").expect("web is on\n");
    succeed(&world, &["input", "web", "this"]);
    succeed(&world, &["stop", "web"]);
    let (code, shown) = logs.expect("got this\n").expect("==> web  stopped").finish();
    assert_eq!(
        (code, shown.matches("is on").count(), shown.matches("stopped  ").count()),
        (0, 2, 2)
    );
}

#[test]
fn following_takes_up_a_task_that_is_started_anew() {
    let world = World::new();
    start(&world, "web", ECHO);
    start(&world, "api", ECHO);
    let mut logs = Running::piped(&world, &["logs", "-f"]);
    logs.expect("api | api is on");
    for (stop, word) in [(&["stop", "api"][..], "second"), (&["stop", "--purge", "api"], "third")] {
        succeed(&world, stop);
        // A purge may come before the follower has read the end.
        logs.expect(if word == "second" { "==> api  stopped" } else { "api" });
        start(&world, "api", &format!("echo {word}; {ECHO}"));
        logs.expect(&format!("api | {word}"));
    }
}

#[test]
fn following_loses_no_line_of_a_flood() {
    let world = World::new();
    start(&world, "flood", "read -r; seq 50000; printf end");
    let mut logs = Running::piped(&world, &["logs", "-f", "flood"]);
    logs.expect("==> flood  ready\n");
    succeed(&world, &["input", "flood", "go"]);
    let expected = format!("{}end\n==> flood  completed  exit code 0\n", numbers(50000));
    assert!(logs.finish().1.split_once("ready\n").unwrap().1 == expected);
}

#[test]
fn a_prompt_is_shown_before_its_line_ends_and_only_once() {
    let world = World::new();
    start(&world, "ask", "printf 'name?'; read -r name; echo \" hello $name\"");
    let mut logs = Running::piped(&world, &["logs", "-f", "ask"]);
    logs.expect("name?");
    succeed(&world, &["input", "ask", "Ada"]);
    let shown = logs.expect(" hello Ada\n").finish().1;
    assert_eq!(shown.matches("name?").count(), 1, "{shown}");
}

#[test]
fn a_closed_output_ends_it_quietly() {
    let world = World::new();
    start(&world, "web", ECHO);
    let mut command = world.command(&["logs", "-f", "web"]);
    let mut logs = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let first = BufReader::new(logs.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), "web is on");
    eventually("logs ends", || logs.try_wait().unwrap().is_some());
    assert!(logs.wait().unwrap().success());
}

#[test]
fn following_with_a_budget_or_in_json_gives_the_same_lines() {
    let world = World::new();
    start(&world, "web", "read -r; echo last; exit 5");
    let mut budgeted = Running::piped(&world, &["logs", "-f", "web", "--max-bytes", "1000"]);
    let mut in_json = Running::piped(&world, &["logs", "-f", "web", "--json"]);
    budgeted.expect("web is on\n");
    in_json.expect("web is on");
    succeed(&world, &["input", "web", ""]);
    assert_eq!(budgeted.expect("last\n==> web  failed  exit code 5").finish().0, 0);
    let shown = in_json.finish().1;
    let entries: Vec<Value> = shown.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let lines: Vec<_> = entries.iter().filter_map(|entry| entry["line"].as_str()).collect();
    assert_eq!(lines, ["web is on", "last"]);
    assert_eq!(entries.last().unwrap()["task"]["exit_code"], 5);
}

#[test]
fn reading_an_ended_job_observes_it() {
    let world = World::new();
    world.cli(&[
        "run",
        "--name",
        "job",
        "--wait-secs",
        "0",
        "--",
        "until [ -e go ]; do sleep 0.05; done; echo done",
    ]);
    world.write("go", "");
    eventually("it ends", || text(&world.json(&["status", "job"])["task"]["state"]) == "completed");
    let is_seen = || {
        let find =
            std::process::Command::new("find").arg(world.state()).args(["-name", "seen"]).output();
        !find.unwrap().stdout.is_empty()
    };
    assert!(!is_seen());
    assert_eq!(succeed(&world, &["logs", "job"]), "done\n");
    assert!(is_seen());
}

#[test]
fn a_person_is_told_of_commands_and_flags_and_their_own_names_stay_as_typed() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.task_runner]\ncommand = 'sleep 600'");
    let missing = world.cli(&["logs", "task_list_app"]).stderr;
    assert!(
        missing.contains("no task task_list_app in") && missing.contains("are task_runner"),
        "{missing}"
    );

    let refusal = "task_runner is declared but was never started;";
    let person = world.cli(&["wait", "task_runner"]).stderr;
    assert!(person.contains(&format!("{refusal} `taskward ensure` starts it")), "{person}");
    let agent = world.json(&["wait", "task_runner"])["error"]["message"].take();
    assert_eq!(agent, format!("{refusal} task_ensure starts it"));
}
