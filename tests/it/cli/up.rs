use rustix::process::Signal;

use super::{running::Running, state, succeed};
use crate::support::{World, fetch, text};

const STACK: &str = r#"
[tasks.db]
command = "echo db here; exec fixture http 127.0.0.1:$PORT"
port = "auto"

[tasks.migrate]
kind = "job"
command = "echo migrated"
depends_on = ["db"]

[tasks.web]
command = "echo web here; exec fixture http 127.0.0.1:$PORT"
port = "auto"
depends_on = ["migrate"]

[tasks.extra]
command = "sleep 600"
autostart = false
"#;

fn world_with(tasks: &str) -> World {
    let world = World::new();
    world.write("tasks.toml", tasks);
    world
}

#[test]
fn detached_it_returns_with_every_verdict_and_is_idempotent() {
    let world = world_with(STACK);
    let shown = succeed(&world, &["up", "-d"]);
    assert!(shown.contains("migrate  completed  exit code 0\n"), "{shown}");
    let url = shown.lines().find_map(|line| line.strip_prefix("web      ready      ")).unwrap();
    assert_eq!(fetch(url), world.json(&["status", "web"])["task"]["pid"].to_string());
    assert_eq!(state(&world, "extra"), "declared");

    let again = world.json(&["up", "-d"]);
    let tasks = again["tasks"].as_array().unwrap();
    let told: Vec<_> =
        tasks.iter().map(|it| (text(&it["task"]["name"]), text(&it["status"]))).collect();
    assert_eq!(told, [("db", "already_running"), ("web", "already_running")]);
}

#[test]
fn a_failure_is_shown_once_and_spares_the_independent() {
    let world = world_with(&STACK.replace("echo migrated", "echo no such table; exit 3"));
    let ran = world.cli(&["up", "-d"]);
    assert_eq!(ran.code, 1);
    assert!(ran.stdout.contains("migrate  failed     exit code 3\n  | no such table\n"), "{ran:?}");
    assert!(ran.stdout.contains("web      failed"), "{ran:?}");
    assert_eq!(format!("{ran:?}").matches("no such table").count(), 1);
    assert_eq!(state(&world, "db"), "ready");
    assert_eq!(world.json(&["up", "-d"])["errors"][0]["error"]["code"], "dependency_failed");
}

#[test]
fn a_wait_that_runs_out_is_124_and_stops_nothing() {
    let world = world_with("[tasks.slow]\ncommand = 'sleep 600'\nready_log = 'never'");
    assert_eq!(world.cli(&["up", "-d", "--wait-secs", "0"]).code, 0);
    assert_eq!(world.cli(&["up", "-d", "--wait-secs", "0.2"]).code, 124);
    assert_eq!(state(&world, "slow"), "starting");
}

#[test]
fn bad_names_and_files_start_nothing() {
    let world = World::new();
    let missing = world.cli(&["up"]);
    assert!(missing.code == 2 && missing.stderr.contains("taskward init"), "{missing:?}");
    world.write("tasks.toml", STACK);
    let slip = world.cli(&["up", "db", "weeb"]);
    assert!(slip.code == 2 && slip.stderr.contains("its tasks are web"), "{slip:?}");
    assert_eq!(state(&world, "db"), "declared");
}

#[test]
fn ctrl_c_stops_what_it_started_and_nothing_else() {
    let world = world_with(STACK);
    succeed(&world, &["ensure", "db"]);
    let mut up = Running::on_terminal(&world, &["up"]);
    up.expect("Ctrl-C stops").expect("\x1b[36mdb      |\x1b[0m db here");
    up.expect("migrate |\x1b[0m migrated").expect("web     |\x1b[0m web here");
    succeed(&world, &["run", "--name", "guest", "--wait-secs", "0", "--", "echo hello; sleep 600"]);
    up.expect("guest   |\x1b[0m hello").send("\x03").expect("stopped web\r\n");
    assert_eq!(up.finish().0, 0);
    assert_eq!(["db", "web"].map(|name| state(&world, name)), ["ready", "stopped"]);
    assert_eq!(world.json(&["status", "guest"])["task"]["alive"], true);
}

#[test]
fn a_signal_during_the_start_stops_it_too() {
    for signal in [Signal::TERM, Signal::HUP] {
        let world = world_with("[tasks.slow]\ncommand = 'echo >began; sleep 600'\nready_log = 'x'");
        let mut up = Running::piped(&world, &["up"]);
        world.await_line("began");
        up.signal(signal);
        up.finish();
        assert_eq!(state(&world, "slow"), "stopped");
    }
}

#[test]
fn it_follows_the_task_file_and_stops_what_that_added() {
    let world = world_with(STACK);
    let mut up = Running::piped(&world, &["up"]);
    up.expect("web here");
    world.write("tasks.toml", format!("{STACK}\n[tasks.late]\ncommand = 'echo joined; sleep 600'"));
    up.expect("late    | joined").signal(Signal::INT);
    up.finish();
    assert_eq!(state(&world, "late"), "stopped");
}

#[test]
fn it_ends_with_its_last_task_and_says_how() {
    let world = world_with("[tasks.web]\ncommand = 'echo on; read -r; exit 4'\nready_log = 'on'");
    let mut up = Running::piped(&world, &["up"]);
    up.expect("web | on");
    succeed(&world, &["input", "web", "bye"]);
    assert_eq!(up.expect("==> web  failed  exit code 4").finish().0, 1);
}

const SLOW_TO_STOP: &str = r#"
[tasks.db]
command = "echo up; exec sleep 600"
ready_log = "up"

[tasks.web]
command = "trap 'echo last words' TERM; echo up; until [ -e go ]; do sleep 0.05; done"
ready_log = "up"
stop_timeout = 60
depends_on = ["db"]
"#;

#[test]
fn it_shows_how_tasks_stop_and_more_hang_ups_do_not_cut_that_short() {
    let world = world_with(SLOW_TO_STOP);
    let mut up = Running::piped(&world, &["up"]);
    up.expect("web | up").signal(Signal::HUP);
    up.expect("web | last words").signal(Signal::HUP);
    world.write("go", "");
    assert_eq!(up.expect("stopped web, db").finish().0, 0);
}

#[test]
fn it_shows_a_crash_from_before_the_verdicts() {
    let world = world_with(
        "[tasks.web]\ncommand = '[ -e ran ] || { touch ran; echo first error; exit 1; }; echo up; sleep 600'\n\
         restart = 'on_failure'\nready_log = 'up'\n\
         [tasks.after]\ncommand = 'echo up; sleep 600'\nready_log = 'up'\ndepends_on = ['web']",
    );
    Running::piped(&world, &["up"]).expect("web   | first error");
}

#[test]
fn it_says_why_a_save_is_not_applied_and_outlives_the_renaming_of_its_only_task() {
    let world = world_with("[tasks.old]\ncommand = 'echo up; sleep 600'\nready_log = 'up'");
    let mut up = Running::piped(&world, &["up"]);
    up.expect("old | up");
    world.write("tasks.toml", "[tasks.new]\ncmd = 'echo up; sleep 600'");
    up.expect("the nearest valid key is \"command\"");
    world.write("tasks.toml", "[tasks.new]\ncommand = 'echo up; sleep 600'");
    up.expect("new | up");
}

#[test]
fn ctrl_c_stops_a_task_that_a_reload_broke_twice_and_then_mended() {
    let file = |command: &str| {
        format!(
            "[tasks]\nother = 'sleep 600'\n[tasks.web]\ncommand = '{command}'\nready_log = 'up'"
        )
    };
    let world = world_with(&file("echo up; sleep 600"));
    let mut up = Running::piped(&world, &["up"]);
    up.expect("web   | up");
    for code in [3, 4] {
        world.replace("tasks.toml", &file(&format!("exit {code}")));
        up.expect(&format!("web  failed  exit code {code}"));
    }
    world.replace("tasks.toml", &file("echo up again; sleep 600"));
    up.expect("web   | up again").signal(Signal::INT);
    up.finish();
    assert_eq!(state(&world, "web"), "stopped");
}
