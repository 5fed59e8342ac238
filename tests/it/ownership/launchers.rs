//! A service lives as long as its listener's process, when its command exits with 0.

use serde_json::{Value, json};

use super::{Bystander, UNTIL_GO, detached, world_with_stay};
use crate::support::{World, eventually, fetch, is_alive, kill, pid, text};

/// Ensures `command`, and lets it go on to its exit once it is ready. Gives its URL.
fn ensure_and_let_go(world: &World, command: &str) -> String {
    let ensured = world.json(&["ensure", "t", "--port", "0", "--", command]);
    assert_eq!(ensured["task"]["state"], "ready");
    world.write("go", "");
    eventually("the command has exited", || !is_alive(pid(&ensured)));
    text(&ensured["task"]["url"]).into()
}

fn task(world: &World) -> Value {
    world.json(&["status", "t"])["task"].take()
}

#[test]
fn a_server_outlives_a_launcher_that_works_on_and_a_stop_reaches_it() {
    for start in ["fixture setsid fixture", "fixture"] {
        let world = World::new();
        let command = format!("{start} http 127.0.0.1:$PORT & {UNTIL_GO}; sleep 1.2");
        let server = fetch(&ensure_and_let_go(&world, &command)).parse().unwrap();
        assert_eq!(task(&world)["state"], "ready");
        assert_eq!(world.json(&["stop", "t"]), json!({ "status": "stopped", "name": "t" }));
        assert!(!is_alive(server));
    }
}

#[test]
fn the_run_ends_with_its_server_whatever_else_the_launcher_left() {
    let world = world_with_stay();
    let helper = detached("bash", "helper", "");
    let command = format!("{helper}; fixture http 127.0.0.1:$PORT & {UNTIL_GO}");
    kill(fetch(&ensure_and_let_go(&world, &command)).parse().unwrap());
    assert_eq!(world.json(&["wait", "t", "--wait-secs", "60"])["outcome"], "exited");
    assert!(!Bystander::from(&world, "helper").is_alive());
}

#[test]
fn a_server_may_hand_over_to_a_copy_that_listens_only_after_it_has_gone() {
    let world = World::new();
    let server = "fixture http 127.0.0.1:$PORT";
    let command = format!(
        "{server} & {UNTIL_GO}; sleep 1.2; kill $!; wait; (sleep 0.3; echo $BASHPID > copy; exec {server}) &"
    );
    let url = ensure_and_let_go(&world, &command);
    let copy = world.await_line("copy");
    assert_eq!(world.json(&["wait", "t", "--until", "ready"])["outcome"], "ready");
    eventually("the copy listens", || task(&world)["url"] == *url);
    assert_eq!((fetch(&url), &task(&world)["run"]), (copy.clone(), &json!(1)));
    world.json(&["stop", "t"]);
    assert!(!is_alive(copy.parse().unwrap()));
}

#[test]
fn a_leftover_that_does_not_listen_does_not_keep_a_service_alive() {
    for (before, after) in
        [(detached("bash", "left", ""), ":".into()), (":".into(), detached("bash", "left", ""))]
    {
        let world = world_with_stay();
        let server = "fixture http 127.0.0.1:$PORT";
        let command = format!("{before}; {server} & {UNTIL_GO}; sleep 1.2; kill $!; wait; {after}");
        ensure_and_let_go(&world, &command);
        let task = world.json(&["wait", "t"])["task"].take();
        assert_eq!((text(&task["state"]), &task["exit_code"]), ("completed", &json!(0)));
        assert!(!Bystander::from(&world, "left").is_alive());
    }
}

#[test]
fn a_launcher_that_fails_takes_its_server_with_it() {
    let world = World::new();
    ensure_and_let_go(
        &world,
        &format!("fixture http 127.0.0.1:$PORT & echo $! > server; {UNTIL_GO}; exit 3"),
    );
    assert_eq!(world.json(&["wait", "t"])["task"]["exit_code"], 3);
    assert!(!Bystander::from(&world, "server").is_alive());
}
