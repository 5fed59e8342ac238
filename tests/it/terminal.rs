//! A pty is a terminal: it answers queries, and a full-screen program reads as its screen.

use serde_json::{Value, json};

use crate::{
    jobs::await_end,
    support::{Mcp, World, eventually, text},
};

/// Draws only the cells that change, as curses does, and goes on at each line of input.
const CURSES: &str = r"stty -echo; echo before
    printf '\033[?1049h\033[1;1Hstatus:\033[1;9Hpassed\033[2;1Herrors:\033[2;9H10'; read line
    printf '\033[1;9Hf\033[1;11Hil\033[2;10H2'; read line
    printf '\033[?1049l'; echo after";

fn run(mcp: &mut Mcp, command: &str) -> Value {
    mcp.call("task_run", json!({ "name": "ui", "command": command, "pty": true, "wait_secs": 60 }))
}

fn enter(mcp: &mut Mcp) -> Value {
    mcp.call("task_input", json!({ "name": "ui", "input": "", "wait_secs": 60 }))
}

fn logs(mcp: &mut Mcp, mut arguments: Value) -> String {
    arguments["name"] = "ui".into();
    text(&mcp.call("task_logs", arguments)["stdout"]).into()
}

#[test]
fn queries_are_answered() {
    let world = World::new();
    let ask =
        r#"stty -echo -icanon; printf '\n  \033[6n'; read -rd R answer; echo "at ${answer#??}""#;
    let mut mcp = world.mcp();
    run(&mut mcp, ask);
    await_end(&world, "ui");
    assert_eq!(logs(&mut mcp, json!({})).trim(), "at 2;3");
}

#[test]
fn every_reader_gets_the_screen_as_it_stands() {
    let world = World::new();
    let mut mcp = world.mcp();
    let ran = run(&mut mcp, CURSES);
    assert_eq!(ran["output"], "status: passed\nerrors: 10");
    mcp.call("task_wait", json!({ "name": "ui", "pattern": "errors: 10" }));

    let screen = "status: failed\nerrors: 12";
    assert_eq!(enter(&mut mcp)["output"], screen);
    assert_eq!(logs(&mut mcp, json!({})), screen);
    assert_eq!(logs(&mut mcp, json!({ "tail": 1 })), "errors: 12");
    assert_eq!(world.json(&["status", "ui"])["output"], screen);
    let wait = json!({ "name": "ui", "pattern": "status: f", "cursor": ran["cursor"] });
    assert_eq!(mcp.call("task_wait", wait)["output"], "status: failed");

    enter(&mut mcp);
    await_end(&world, "ui");
    let history = format!("before\nstatus: passed\nerrors: 10\n{screen}\nafter");
    assert_eq!(logs(&mut mcp, json!({})), history);
    assert_eq!(world.json(&["logs", "ui"])["skipped_bytes"], Value::Null);
}

#[test]
fn a_run_that_ends_on_the_screen_leaves_it_with_all_that_scrolled_off() {
    let world = World::new();
    let mut mcp = world.mcp();
    run(&mut mcp, r"printf '\033[?1049h'; seq 1 9000; printf 'passed\rf\033[Cil'; exit 3");
    await_end(&world, "ui");
    assert_eq!(logs(&mut mcp, json!({ "tail": 2 })), "9000\nfailed");
    assert_eq!(logs(&mut mcp, json!({ "grep": "^(7|4321)$" })), "7\n4321");
}

#[test]
fn the_screen_outlasts_the_output_that_drew_it() {
    let world = World::new();
    world.settings("limits.log_limit = '256KiB'");
    let mut mcp = world.mcp();
    let count = r"printf '\033[?1049hheading'; printf '\033[2;1H%s' $(seq 1 50000); read line";
    run(&mut mcp, count);
    eventually("all is drawn", || logs(&mut mcp, json!({})) == "heading\n50000");
}

#[test]
fn output_on_which_the_emulator_panics_ends_neither_the_task_nor_its_reader() {
    let world = World::new();
    let mut mcp = world.mcp();
    let draw = "printf '\\033[?1049h\\nkept\\033[40;160H❤\u{fe0f}\\033[39;160Hx\\033[5;1Hlater'; read line";
    run(&mut mcp, draw);
    eventually("both are shown", || {
        let screen = logs(&mut mcp, json!({}));
        screen.starts_with("kept") && screen.contains("later")
    });
    let status = world.cli(&["status", "ui"]);
    assert!(status.stdout.contains("running") && !status.stderr.contains("panic"), "{status:?}");
}

#[test]
fn a_check_judges_what_is_on_the_screen_pane_by_pane() {
    let world = World::new();
    let draw = r"stty -echo; printf '\033[?1049h'
        printf '\033[H web │src/a.ts(3,1): error TS2304: No such name.\n api │'; read line
        printf '\033[H\033[J web │Found 0 errors. Watching for file changes.\n api │'; read line";
    let mut mcp = world.mcp();
    let ensure = json!({ "name": "ui", "command": draw, "pty": true, "ready_log": "TS2304" });
    mcp.call("task_ensure", ensure);
    let checked = world.json(&["check", "ui"]);
    assert_eq!(checked["problems"][0]["file"], "src/a.ts", "{checked}");
    enter(&mut mcp);
    let checked = world.json(&["check", "ui"]);
    assert_eq!(checked["verdict"], "ok", "{checked}");
}
