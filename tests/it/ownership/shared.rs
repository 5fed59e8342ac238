//! A program that serves others is released, and all else is ended.

use serde_json::{Value, json};

use super::{Bystander, UNTIL_GO, detached, stand_in, world_with_stay};
use crate::support::{World, eventually, is_alive, is_portable, kill, parent_of, pid, text};

fn run(world: &World, command: &str) -> Value {
    world.json(&["run", "--name", "job", "--wait-secs", "60", "--", command])["task"].take()
}

#[test]
fn a_job_releases_what_is_shared_and_ends_the_rest() {
    let world = world_with_stay();
    let programs = [
        ("sccache", "", true),
        ("java", "org.gradle.launcher.daemon.bootstrap.GradleDaemon", true),
        ("java", "-jar app.jar", false),
        ("ssh", "-M", true),
        ("ssh", "-L 1:localhost:1", false),
        ("chromium", "", true),
        ("chromium", "--headless=new", false),
        ("straggler", "", false),
    ];
    ["sccache", "java", "ssh", "chromium", "straggler"].iter().for_each(|it| stand_in(&world, it));
    let start = |(index, (name, arguments, _)): (usize, &(&str, &str, bool))| {
        detached(&format!("./{name}"), &format!("pid{index}"), arguments)
    };
    let command = programs.iter().enumerate().map(start).collect::<Vec<_>>().join("; ");
    assert_eq!(run(&world, &command)["state"], "completed");
    for (index, program) in programs.iter().enumerate() {
        let process = Bystander::from(&world, &format!("pid{index}"));
        assert_eq!(process.is_alive(), program.2, "{program:?}");
    }
}

#[test]
fn a_client_with_a_daemon_s_name_is_the_task_s() {
    let world = world_with_stay();
    stand_in(&world, "sccache");
    world.json(&["ensure", "t", "--wait-secs", "0", "--", "./sccache stay pid & sleep 600"]);
    let client = Bystander::from(&world, "pid");
    world.json(&["stop", "t"]);
    assert!(!client.is_alive());
}

#[test]
fn what_an_opener_starts_outlives_the_server_that_opened_it() {
    let world = world_with_stay();
    ["xdg-open", "viewer"].iter().for_each(|it| stand_in(&world, it));
    let command = "./xdg-open -c './viewer stay pid; true' & exec fixture http 127.0.0.1:0";
    let server = pid(&world.json(&["ensure", "web", "--", command]));
    let viewer = Bystander::from(&world, "pid");
    assert_eq!(world.json(&["stop", "web"]).get("forced"), None);
    assert!(viewer.is_alive() && !is_alive(server));
}

#[test]
fn keep_releases_the_programs_that_it_names_across_restarts() {
    let world = world_with_stay();
    ["mine", "other"].iter().for_each(|it| stand_in(&world, it));
    let command = format!(
        "[ -e detached ] || {{ {}; ./mine stay attached & }}; ./other stay swept & exec sleep 600",
        detached("./mine", "detached", "")
    );
    let entry = format!("[tasks.t]\ncommand = {command:?}\n");
    world.write("tasks.toml", format!("{entry}keep = ['mine']"));
    world.json(&["ensure", "t", "--wait-secs", "0"]);
    let [detached, attached, other] =
        ["detached", "attached", "swept"].map(|file| Bystander::from(&world, file));
    world.json(&["restart", "t", "--wait-secs", "0"]);
    eventually("the first run has ended", || world.json(&["status", "t"])["task"]["run"] == 2);
    assert!(detached.is_alive() && attached.is_alive() && !other.is_alive());

    world.write("tasks.toml", entry);
    world.json(&["ensure", "t", "--wait-secs", "0"]);
    world.json(&["stop", "t"]);
    assert!(detached.is_alive() && attached.is_alive());
}

#[test]
fn keep_takes_names_and_no_paths() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.t]\ncommand = 'true'\nkeep = ['/usr/bin/mine']");
    let said = world.cli(&["ensure", "t"]).stderr;
    assert!(said.contains("keep") && said.contains("no folder"), "{said}");
}

#[test]
fn a_released_daemon_counts_for_no_port_and_no_process() {
    let world = world_with_stay();
    stand_in(&world, "sccache");
    world
        .write("daemon", "fixture http 127.0.0.1:0 announce > url & echo $! > child; . ./stay pid");
    let command = "(fixture setsid ./sccache daemon &); \
        until [ -s url ]; do sleep 0.02; done; exec sleep 600";
    let task = world.json(&["ensure", "t", "--", command])["task"].take();
    let _both = ["pid", "child"].map(|file| Bystander::from(&world, file));
    assert_eq!((text(&task["state"]), task.get("ports")), ("running", None));
    assert_eq!(world.json(&["status", "t"])["task"]["processes"], 1);
}

#[test]
fn a_released_daemon_can_write_on_after_its_keeper_has_gone() {
    for pty in [false, true] {
        let world = world_with_stay();
        stand_in(&world, "watchman");
        let flood = "head -c 1000000 /dev/zero";
        let script = format!("echo $$ > pid; {UNTIL_GO}; {flood} && {flood} >&2; echo $? > status");
        world.write("daemon", script);
        let command = "(fixture setsid ./watchman daemon &); echo $PPID > keeper; \
            until [ -s pid ]; do sleep 0.02; done";
        let job = json!({ "command": command, "pty": pty, "wait_secs": 60 });
        assert_eq!(world.mcp().call("task_run", job)["task"]["state"], "completed");
        let (_daemon, keeper) = (Bystander::from(&world, "pid"), world.await_line("keeper"));
        eventually("the keeper has gone", || !is_alive(keeper.parse().unwrap()));
        let is_drained = || world.cli(&["doctor"]).stdout.contains("output of a released daemon");
        eventually("doctor shows the drain", is_drained);
        world.write("go", "");
        assert_eq!(world.await_line("status"), "0", "{pty}");
        eventually("the drain has gone with the daemon", || !is_drained());
    }
}

#[test]
fn what_a_person_detaches_inside_a_multiplexer_is_not_the_job_s() {
    let world = world_with_stay();
    stand_in(&world, "tmux");
    world.write(
        "server",
        format!("(export TMUX=socket; {}); . ./stay pid", detached("bash", "work", "")),
    );
    let command = format!(
        "(fixture setsid ./tmux server &); until [ -s pid ]; do sleep 0.02; done; {}",
        detached("bash", "own", "")
    );
    assert_eq!(run(&world, &command)["state"], "completed");
    let alive = ["pid", "work", "own"].map(|file| Bystander::from(&world, file));
    let [daemon, work, own] = alive.each_ref().map(Bystander::is_alive);
    // macOS hides the environment of its own bash, and only that tells the last two apart.
    assert!(daemon && work && (!own || is_portable()), "{daemon} {work} {own}");
}

#[test]
fn the_clearing_of_a_lost_run_spares_a_shared_daemon_too() {
    let world = world_with_stay();
    stand_in(&world, "gpg-agent");
    let command = format!("{}; exec sleep 600", detached("./gpg-agent", "pid", ""));
    let task = pid(&world.json(&["ensure", "t", "--wait-secs", "0", "--", &command]));
    let agent = Bystander::from(&world, "pid");
    kill(parent_of(task));
    assert_eq!(world.json(&["stop", "t"])["status"], "stopped");
    assert!(agent.is_alive() && !is_alive(task));
}

#[test]
fn a_daemon_that_is_the_service_is_the_task_s() {
    let launcher = detached("./ssh-agent", "pid", "");
    for command in [&launcher, "bash launch", "./ssh-agent stay pid", "./ssh-agent stay pid; true"]
    {
        let world = world_with_stay();
        stand_in(&world, "ssh-agent");
        world.write("launch", &launcher);
        world
            .write("tasks.toml", format!("[tasks.t]\ncommand = {command:?}\nkeep = ['ssh-agent']"));
        assert_eq!(world.json(&["ensure", "t"])["task"]["state"], "running", "{command}");
        let agent = Bystander::from(&world, "pid");
        assert_eq!(world.json(&["stop", "t"])["status"], "stopped");
        assert!(!agent.is_alive(), "{command}");
    }
}

#[test]
fn a_daemon_that_a_service_only_happened_to_start_does_not_become_the_service() {
    let world = world_with_stay();
    stand_in(&world, "sccache");
    let command = format!("WRAPPER=./sccache; {}", detached("$WRAPPER", "pid", ""));
    let task = world.json(&["ensure", "t", "--", &command])["task"].take();
    assert_eq!(task["state"], "completed");
    assert!(Bystander::from(&world, "pid").is_alive());
}

#[test]
fn whatever_listens_on_the_declared_port_is_ended_even_below_a_shared_daemon() {
    let world = world_with_stay();
    stand_in(&world, "screen");
    world.write("server", "fixture http 127.0.0.1:$PORT & echo $! > child; . ./stay pid");
    let command = "(fixture setsid ./screen server &); exec sleep 600";
    let ensured =
        world.mcp().call("task_ensure", json!({ "name": "t", "command": command, "port": 0 }));
    assert_eq!(ensured["task"]["state"], "ready");
    let both = ["pid", "child"].map(|file| Bystander::from(&world, file));
    world.json(&["stop", "t"]);
    assert_eq!(both.each_ref().map(Bystander::is_alive), [true, false]);
}
