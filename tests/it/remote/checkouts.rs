//! Several checkouts that use one folder on a host.

use std::fs;

use serde_json::{Value, json};

use super::{HOSTS, Pair};
use crate::{
    cli::Running,
    support::{World, is_alive, pid, text},
};

fn entry(name: &str, seconds: u32) -> String {
    format!(
        "[tasks.{name}]\nhost = 'box'\ncommand = 'echo up; sleep {seconds}'\nready_log = 'up'\n"
    )
}

/// Runs a command in a second checkout on this machine.
fn in_other(pair: &Pair, arguments: &[&str]) -> Value {
    let project = pair.here.root.join("other");
    fs::create_dir_all(&project).unwrap();
    pair.here.json(&[&["--project", project.to_str().unwrap()], arguments].concat())
}

fn names_owner(said: &Value, owner: &World) -> bool {
    text(said).contains(&format!("the checkout {} on", owner.project.display()))
}

#[test]
fn another_definition_is_refused_until_it_is_forced_and_then_the_task_is_the_others() {
    let pair = Pair::new();
    pair.here.write("tasks.toml", entry("dev", 600));
    let first = pid(&pair.here.json(&["ensure", "dev"]));
    let needs_dev = entry("web", 600) + "depends_on = ['dev']\n";
    for file in [entry("dev", 600) + "restart = 'always'\n", entry("dev", 601)] {
        pair.here.write("../other/tasks.toml", file + &needs_dev);
        for name in ["dev", "web"] {
            let refused = in_other(&pair, &["ensure", name]);
            assert!(names_owner(&refused["error"]["message"], &pair.here), "{refused}");
        }
    }
    assert_eq!(in_other(&pair, &["list"])["tasks"][0]["state"], "declared");
    assert!(names_owner(&in_other(&pair, &["down", "--host", "box"])["hint"], &pair.here));
    pair.there.write("tasks.toml", "[tasks.dev]\ncommand = 'sleep 602'");
    assert!(names_owner(&pair.there.json(&["ensure", "dev"])["error"]["message"], &pair.here));
    assert!(is_alive(first));

    let second = pid(&in_other(&pair, &["ensure", "dev", "--force"]));
    assert!(text(&pair.here.json(&["down"])["hint"]).contains("/other on"));
    assert!(!is_alive(first) && is_alive(second));
    assert_eq!(pair.here.cli(&["down"]).stdout, "nothing was stopped\n");
    assert_eq!(in_other(&pair, &["down"])["names"], json!(["dev"]));
}

#[test]
fn a_shared_task_follows_only_the_checkout_that_started_it() {
    let pair = Pair::new();
    let file = |seconds| format!("env_file = '.env'\n{}", entry("dev", seconds));
    for checkout in [".", "../other"] {
        pair.here.write(format!("{checkout}/tasks.toml"), file(600));
        pair.here.write(format!("{checkout}/.env"), "A=1");
    }
    let first = pid(&in_other(&pair, &["ensure", "dev"]));
    pair.here.write("tasks.toml", file(600) + &entry("own", 600));
    let mut up = Running::piped(&pair.here, &["up"]);
    up.expect("own | up");
    pair.here.replace("tasks.toml", &(file(601) + &entry("own", 601).replace("up;", "up again;")));
    up.expect("own | up again");
    assert_eq!(pair.here.json(&["down", "--purge"])["names"], json!(["own"]));
    assert!(is_alive(first));
    assert_eq!(pair.here.json(&["stop", "dev"])["status"], "stopped");
}

#[test]
fn the_same_path_on_another_machine_is_another_checkout() {
    let (pair, laptop) = (Pair::new(), World::new());
    let settings = pair.here.home.join(".config/taskward/config.toml");
    laptop.settings(&fs::read_to_string(settings).unwrap());
    pair.here.write("tasks.toml", entry("dev", 600));
    let first = pid(&pair.here.json(&["ensure", "dev"]));
    let project = pair.here.project.to_str().unwrap();
    assert_eq!(laptop.json(&["--project", project, "ensure", "dev"])["status"], "already_running");
    assert!(names_owner(&laptop.json(&["--project", project, "down"])["hint"], &pair.here));
    assert!(is_alive(first));
}

#[test]
fn down_leaves_a_job_that_another_checkout_started() {
    for host in HOSTS {
        let pair = Pair::new();
        let run = ["run", "--host", host, "--name", "job", "--wait-secs", "0", "--", "sleep 600"];
        let job = pid(&pair.here.json(&run));
        assert_eq!(in_other(&pair, &run)["status"], "already_running");
        assert!(names_owner(&in_other(&pair, &["down"])["hint"], &pair.here));
        assert!(is_alive(job));
        assert_eq!(pair.here.json(&["down"])["names"], json!(["job"]));
    }
}

#[test]
fn an_entry_does_not_start_in_a_second_project_of_its_host() {
    let pair = Pair::new();
    pair.here.write("tasks.toml", entry("dev", 600));
    pair.there.write("../elsewhere/.git/HEAD", "");
    pair.there.write("inner/file", "");
    let ensure = |cwd| pair.here.json(&["ensure", "dev", "--host", "box", "--cwd", cwd]);
    assert_eq!(ensure("inner")["status"], "started");
    assert!(text(&ensure("../elsewhere")["error"]["message"]).contains("leave cwd out"));
    assert_eq!(pair.there.json(&["list", "--all"])["tasks"].as_array().unwrap().len(), 1);
}

#[test]
fn a_purge_does_not_make_another_checkouts_once_job_run_again() {
    let pair = Pair::new();
    let seed =
        "[tasks.seed]\nhost = 'box'\nkind = 'job'\nonce = true\ncommand = 'echo ran >>seeded'\n";
    pair.here.write("../other/tasks.toml", entry("dev", 600) + "depends_on = 'seed'\n" + seed);
    in_other(&pair, &["ensure", "dev"]);
    pair.here.write("tasks.toml", entry("own", 600));
    pair.here.json(&["ensure", "own"]);
    pair.here.json(&["down", "--purge", "--host", "box"]);
    assert_eq!(in_other(&pair, &["ensure", "dev", "--force"])["status"], "restarted");
    assert_eq!(pair.there.read("seeded"), "ran\n");
}
