use rustix::process::Signal;

use super::{ECHO, running::Running, state, succeed};
use crate::support::World;

/// Runs each line that it is given.
const SHELL: &str =
    "trap 'echo interrupted' INT; echo begun; while :; do read -r line && eval \"$line\"; done";

fn attached(extra: &[&str]) -> (World, Running) {
    let world = World::new();
    succeed(&world, &["ensure", "repl", "--pty", "--ready-log", "begun", "--", SHELL]);
    let mut attach = Running::on_terminal(&world, &[&["attach", "repl"], extra].concat());
    assert!(attach.expect("begun").is_raw());
    (world, attach)
}

#[test]
fn keys_and_sizes_reach_the_task_and_detaching_leaves_it() {
    let (world, mut attach) = attached(&[]);
    attach.send("stty size\r").expect("30 100");
    attach.resize(20, 70);
    attach.send("until [ \"$(stty size)\" != '30 100' ]; do sleep 0.05; done; stty size\r");
    attach.expect("20 70").send("\x03").expect("interrupted");
    assert_eq!(attach.send("\x1d").expect("Detached").finish().0, 0);
    assert!(!attach.is_raw());
    assert_eq!(state(&world, "repl"), "ready");
}

#[test]
fn the_tasks_end_gives_its_status_and_the_terminal_back() {
    let (_world, mut attach) = attached(&[]);
    attach.send("printf '\\033[?1049h\\033[?25l'; exit 9\r");
    assert_eq!(
        attach.expect("\x1b[?1049l").expect("\x1b[?25h").expect("exit code 9").finish().0,
        9
    );
    assert!(!attach.is_raw());
}

#[test]
fn a_signal_gives_the_terminal_back() {
    for signal in [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT] {
        let (world, mut attach) = attached(&[]);
        attach.signal(signal);
        attach.finish();
        assert!(!attach.is_raw());
        assert_eq!(state(&world, "repl"), "ready");
    }
}

#[test]
fn it_stays_across_a_restart_and_takes_another_detach_key() {
    let (world, mut attach) = attached(&["--detach-key", "q"]);
    succeed(&world, &["restart", "repl"]);
    attach.expect("begun").send("stty size\r").expect("30 100");
    assert_eq!(attach.send("\x11").finish().0, 0);
    assert_eq!(world.cli(&["attach", "repl", "--detach-key", "m"]).code, 2);
}

#[test]
fn old_questions_to_the_terminal_are_not_replayed() {
    let world = World::new();
    let command = r"stty -echo; printf 'a\033[6n\033]11;?\007\033[cb\n'; sleep 600";
    succeed(&world, &["ensure", "asks", "--pty", "--ready-log", "ab", "--", command]);
    Running::on_terminal(&world, &["attach", "asks"]).expect("ab\r\n");
}

#[test]
fn a_full_screen_is_repainted_and_only_the_keeper_answers_queries() {
    let world = World::new();
    let command = r"stty -echo; printf '\033[?1049h\033[2;1Hpassed\033[2;1Hf\033[2;3Hil'; read line;
        printf 'a\033[6nb'; sleep 600";
    succeed(&world, &["ensure", "ui", "--pty", "--ready-log", "failed", "--", command]);
    let mut attach = Running::on_terminal(&world, &["attach", "ui"]);
    attach.expect("\x1b[?1049h").expect("failed").send("\r").expect("ab");
    assert_eq!(attach.send("\x1d").expect("\x1b[?1049l").finish().0, 0);
}

#[test]
fn the_policy_holds_before_and_during() {
    let (world, mut attach) = attached(&[]);
    world.settings("[policy]\nread_only = true");
    assert_eq!(attach.send("echo >typed\r").expect("read-only").finish().0, 2);
    assert!(!attach.is_raw() && world.read("typed").is_empty());
    assert_eq!(world.cli(&["attach", "repl"]).code, 2);
}

#[test]
fn a_task_without_a_terminal_gets_lines() {
    let world = World::new();
    succeed(&world, &["ensure", "echo", "--wait-secs", "0", "--", ECHO]);
    let mut typed = Running::on_terminal(&world, &["attach", "echo"]);
    assert!(!typed.expect("line by line").send("one\r").expect("got one").is_raw());
    assert_eq!(typed.send("\x04").finish().0, 0);

    let mut piped = Running::piped(&world, &["attach", "echo"]);
    piped.send("two\n").close_input();
    assert_eq!(piped.expect("got two").finish().0, 0);
    assert_eq!(world.json(&["status", "echo"])["task"]["alive"], true);

    succeed(&world, &["stop", "echo"]);
    let refused = world.cli(&["attach", "echo"]);
    assert!(refused.code == 2 && refused.stderr.contains("`taskward logs`"), "{refused:?}");
}
