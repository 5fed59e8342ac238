//! Live tasks follow their task file.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{Mcp, World, eventually, fetch, is_alive, pid, text};

fn entry(name: &str, greeting: &str) -> String {
    format!("[tasks.{name}]\ncommand = 'fixture http 127.0.0.1:0'\nenv.GREETING = '{greeting}'\n")
}

fn task(world: &World, name: &str) -> Value {
    world.json(&["status", name])["task"].take()
}

/// Waits until the task answers with `greeting`, and gives its run.
#[track_caller]
fn await_greeting(world: &World, name: &str, greeting: &str) -> u64 {
    let mut last = Value::Null;
    eventually(greeting, || {
        last = task(world, name);
        last["state"] == "ready" && last.get("stale").is_none()
    });
    assert!(fetch(text(&last["url"])).starts_with(greeting));
    last["run"].as_u64().unwrap()
}

fn await_notice(mcp: &mut Mcp, words: &str) -> Vec<String> {
    let mut notices = Vec::new();
    eventually(words, || {
        let result = mcp.call("task_list", json!({}));
        notices.extend(
            result["notices"].as_array().into_iter().flatten().map(|it| text(it).to_owned()),
        );
        notices.iter().any(|notice| notice.contains(words))
    });
    notices
}

#[test]
fn changed_tasks_restart_once_removed_ones_stop_and_others_keep_their_pid() {
    let world = World::new();
    world.write(
        "tasks.toml",
        [entry("changed", "old"), entry("same", ""), entry("removed", "")].concat(),
    );
    let mut servers: Vec<_> = (0..4).map(|_| world.mcp()).collect();
    let [_, same, removed] = ["changed", "same", "removed"]
        .map(|name| servers[0].call("task_ensure", json!({ "name": name })));
    world.write(
        "tasks.toml",
        [entry("changed", "new"), entry("same", ""), entry("added", "")].concat(),
    );

    for mcp in &mut servers {
        let mut notices = await_notice(mcp, "changed was restarted");
        notices.sort();
        assert_eq!(
            notices,
            [
                "changed was restarted: its env changed",
                "removed was stopped: its entry was removed from the task file"
            ]
        );
    }
    assert_eq!(await_greeting(&world, "changed", "new"), 2);
    eventually("the removed task is gone", || !is_alive(pid(&removed)));
    assert_eq!(task(&world, "same")["pid"], pid(&same));
    assert_eq!(task(&world, "added")["state"], "declared");
}

#[test]
fn every_way_of_saving_is_noticed() {
    let world = World::new();
    let mut mcp = world.mcp();
    let file = world.write("tasks.toml", entry("web", "first"));
    mcp.call("task_ensure", json!({ "name": "web" }));

    fs::rename(world.write("draft", entry("web", "renamed")), &file).unwrap();
    assert_eq!(await_greeting(&world, "web", "renamed"), 2);
    fs::remove_file(&file).unwrap();
    symlink(world.write("../dotfiles/tasks.toml", entry("web", "linked")), &file).unwrap();
    assert_eq!(await_greeting(&world, "web", "linked"), 3);
    world.write("../dotfiles/tasks.toml", entry("web", "behind the link"));
    assert_eq!(await_greeting(&world, "web", "behind the link"), 4);
}

#[test]
fn an_env_file_is_followed_and_the_inherited_environment_is_kept() {
    let world = World::new();
    world.replace(".env", "WORD=old");
    world.write(
        "tasks.toml",
        "[tasks.web]\ncommand = 'GREETING=$WORD-$FROM fixture http 127.0.0.1:0'\nenv_file = '.env'",
    );
    assert!(
        world.command(&["ensure", "web"]).env("FROM", "shell").output().unwrap().status.success()
    );
    let mut mcp = world.mcp();
    mcp.call("task_list", json!({}));
    world.replace(".env", "WORD=new");
    assert_eq!(await_greeting(&world, "web", "new-shell"), 2);
    await_notice(&mut mcp, "its env_file changed");
}

#[test]
fn a_reload_does_not_miss_a_demanded_variable_that_only_the_starter_has() {
    let world = World::new();
    world.write("tasks.toml", entry("web", "old-${REGION:?}"));
    let started = world.command(&["ensure", "web"]).env("REGION", "north").output().unwrap();
    assert!(started.status.success());
    let mut mcp = world.mcp();
    mcp.call("task_list", json!({}));
    world.replace("tasks.toml", &entry("web", "new-${REGION:?}"));
    await_notice(&mut mcp, "web was restarted");
    assert_eq!(await_greeting(&world, "web", "new-north"), 2);
    world.replace("tasks.toml", &entry("web", "${ZONE:?}"));
    await_notice(&mut mcp, "runs on as it was: web needs the variable ZONE");
}

#[test]
fn a_broken_empty_or_missing_file_stops_nothing_and_keeps_the_definitions() {
    let world = World::new();
    let file = world.write("tasks.toml", entry("web", "") + &entry("later", ""));
    let mut mcp = world.mcp();
    let web = mcp.call("task_ensure", json!({ "name": "web" }));

    world.write("tasks.toml", "[tasks.web]\ncommand = 'x'\nredy_log = 'up'\n");
    let notices = mcp.call("task_status", json!({ "name": "web" }))["notices"].take();
    let error = world.json(&["list"])["config_error"].take();
    assert!(
        text(&error).contains("tasks.toml:3:1") && text(&error).contains("ready_log"),
        "{error}"
    );
    assert!(text(&notices[0]).ends_with(text(&error)));
    assert_eq!(world.json(&["ensure", "later"])["status"], "started");

    let blanks: [&dyn Fn(); 2] =
        [&|| drop(world.write("tasks.toml", "")), &|| fs::remove_file(&file).unwrap()];
    for blank in blanks {
        blank();
        mcp.call("task_stop", json!({ "name": "later", "purge": true }));
        assert_eq!(mcp.call("task_ensure", json!({ "name": "later" }))["status"], "started");
    }
    // A reload that has acted on this change has been past the earlier ones.
    world.write("tasks.toml", entry("web", "") + &entry("later", "changed"));
    await_greeting(&world, "later", "changed");
    assert_eq!(task(&world, "web")["pid"], pid(&web));
}

#[test]
fn a_task_file_of_another_tool_does_not_break_inline_tasks() {
    let world = World::new();
    world.write("tasks.toml", "version = 3\n[[task]]\nrun = 'make'\n");
    let mut mcp = world.mcp();
    let arguments = json!({ "name": "web", "command": "fixture http 127.0.0.1:0" });
    assert_eq!(mcp.call("task_ensure", arguments)["task"]["state"], "ready");
    assert_eq!(mcp.call("task_stop", json!({ "name": "web" })).get("notices"), None);
}

#[test]
fn a_new_entry_starts_only_in_a_project_that_was_brought_up() {
    let world = World::new();
    world.write("tasks.toml", entry("web", ""));
    let mut mcp = Mcp::start(world.command(&["mcp", "--up"]));
    await_greeting(&world, "web", "");
    world.write(
        "tasks.toml",
        entry("web", "") + &entry("added", "") + &entry("manual", "") + "autostart = false",
    );
    await_notice(&mut mcp, "added was started");
    assert_eq!(task(&world, "manual")["state"], "declared");

    mcp.call("task_stop", json!({ "all": true }));
    mcp.call("task_ensure", json!({ "name": "web" }));
    world.write("tasks.toml", entry("third", "") + &entry("web", "changed"));
    await_greeting(&world, "web", "changed");
    assert_eq!(task(&world, "third")["state"], "declared");
}

#[test]
fn without_reload_a_changed_task_is_only_stale_until_it_is_ensured() {
    let world = World::new();
    world.write("tasks.toml", entry("web", "old"));
    let mut mcp = Mcp::start(world.command(&["mcp", "--no-reload"]));
    let first = mcp.call("task_ensure", json!({ "name": "web" }));
    world.write("tasks.toml", entry("web", "new"));
    let status = mcp.call("task_status", json!({ "name": "web" }));
    assert_eq!((pid(&status), &status["task"]["stale"]), (pid(&first), &json!(true)));
    assert_eq!(mcp.call("task_ensure", json!({ "name": "web" }))["changed"], json!(["env"]));
}

#[test]
fn a_change_that_cannot_be_applied_leaves_the_task_running_and_says_why() {
    let world = World::new();
    world.write("tasks.toml", entry("web", ""));
    let mut servers: Vec<_> = (0..4).map(|_| world.mcp()).collect();
    let first = servers[0].call("task_ensure", json!({ "name": "web" }));
    let mut notices = Vec::new();
    let faults = [("cwd = 'missing'", "does not exist"), ("host = 'box'", "host")];
    for (key, words) in faults {
        world.write("tasks.toml", entry("web", "") + key);
        notices.extend(await_notice(&mut servers[0], words));
        assert!(is_alive(pid(&first)));
    }
    world.write("tasks.toml", entry("web", "mended"));
    notices.extend(await_notice(&mut servers[0], "was restarted"));
    assert_eq!(notices.len(), faults.len() + 1, "each once, for all the servers: {notices:?}");
}

#[test]
fn a_reload_that_is_held_up_does_not_bring_back_what_a_later_save_replaced() {
    let world = World::new();
    let command = "trap 'touch asked' TERM; echo up; until [ -e go ]; do sleep 0.05; done";
    let slow =
        format!("[tasks.slow]\ncommand = {command:?}\nready_log = 'up'\nstop_timeout = 60\n");
    world.write("tasks.toml", slow + &entry("web", "first") + &entry("zz", "first"));
    let mut mcp = world.mcp();
    for name in ["slow", "web", "zz"] {
        mcp.call("task_ensure", json!({ "name": name }));
    }
    world.write("tasks.toml", entry("web", "second") + &entry("zz", "first"));
    eventually("the reload waits for the stop", || world.project.join("asked").exists());
    world.write("tasks.toml", entry("web", "third") + &entry("zz", "third"));
    let ensured = world.json(&["ensure", "web"]);
    world.write("go", "");
    await_greeting(&world, "zz", "third");
    assert_eq!(task(&world, "web")["pid"], pid(&ensured));
}

#[test]
fn a_task_that_a_typo_broke_comes_back_when_that_is_mended() {
    let world = World::new();
    world.write("tasks.toml", entry("web", "good"));
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "web" }));
    world.write("tasks.toml", "[tasks]\nweb = 'fixtrue'");
    await_notice(&mut mcp, "web failed with exit code 127");
    world.write("tasks.toml", entry("web", "good"));
    assert_eq!(await_greeting(&world, "web", "good"), 3);
}

#[test]
fn a_job_that_has_exited_is_not_run_again_while_its_leftovers_are_ended() {
    let world = World::new();
    let write = |greeting: &str| {
        let command = "echo ran >> runs; trap '' TERM; until [ -e done ]; do sleep 0.1; done &";
        let job = format!("[tasks.job]\nkind = 'job'\ncommand = {command:?}\nstop_timeout = 60");
        world.write(
            "tasks.toml",
            format!("{job}\nenv.V = '{greeting}'\n{}", entry("web", greeting)),
        );
    };
    write("old");
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "web" }));
    mcp.call("task_ensure", json!({ "name": "job", "wait_secs": 0 }));
    eventually("the job has exited", || task(&world, "job")["state"] == "stopping");

    // The second reload begins only when the first is over.
    for greeting in ["new", "newer"] {
        write(greeting);
        await_greeting(&world, "web", greeting);
    }
    world.write("done", "");
    let ended = mcp.call("task_wait", json!({ "name": "job" }));
    assert_eq!((&ended["task"]["run"], world.read("runs")), (&json!(1), "ran\n".into()));
}

#[test]
fn a_task_file_that_appears_in_the_servers_own_folder_is_followed() {
    let world = World::new();
    let folder = world.project.join("inner");
    fs::create_dir(&folder).unwrap();
    let mut server = world.command(&["mcp"]);
    server.current_dir(&folder);
    let mut mcp = Mcp::start(server);
    world.write("inner/tasks.toml", entry("web", "first"));
    world.json(&["ensure", "web", "--cwd", "inner"]);

    // The server may first see the file at any of these versions, and applies only later ones.
    let mut version = 0;
    eventually("it is restarted", || {
        version += 1;
        world.write("inner/tasks.toml", entry("web", &version.to_string()));
        mcp.call("task_list", json!({}))["tasks"][0]["run"] != 1
    });
}

#[test]
fn a_fault_that_comes_back_is_reported_again() {
    let world = World::new();
    world.replace(".env", "A=1");
    world.write("tasks.toml", entry("web", "") + "env_file = '.env'");
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "web" }));
    for _ in 0..2 {
        world.replace(".env", "A=\"open");
        await_notice(&mut mcp, "never closed");
        world.replace(".env", "A=2");
        eventually("the reload has seen it mended", || task(&world, "web")["run"] == 2);
    }
}

#[test]
fn a_new_entry_with_an_unknown_host_is_a_notice_and_later_saves_apply() {
    let world = World::new();
    world.write("tasks.toml", entry("web", "old"));
    world.cli(&["up", "-d"]);
    let mut mcp = world.mcp();
    mcp.call("task_list", json!({}));
    let stray = "[tasks.far]\nhost = 'typo'\ncommand = 'sleep 600'\n";
    world.replace("tasks.toml", &(entry("web", "old") + stray));
    let notices = await_notice(&mut mcp, "far is new in the task file, and was not started");
    assert!(notices[0].contains("\"typo\" is not a known host"), "{notices:?}");

    world.replace("tasks.toml", &(entry("web", "new") + stray));
    assert_eq!(await_greeting(&world, "web", "new"), 2);
}

#[test]
fn a_new_entry_that_could_not_start_does_so_when_it_is_mended() {
    let world = World::new();
    world.write("tasks.toml", entry("web", "old"));
    world.cli(&["up", "-d"]);
    let mut mcp = world.mcp();
    mcp.call("task_list", json!({}));
    let mended = entry("web", "old") + &entry("late", "mended");
    world.replace("tasks.toml", &format!("{mended}cwd = 'typo'"));
    await_notice(&mut mcp, "late is new in the task file, and was not started");
    world.replace("tasks.toml", &mended);
    assert_eq!(await_greeting(&world, "late", "mended"), 1);
}

#[test]
fn a_new_entry_starts_on_a_host_that_shares_the_state_folder() {
    let world = World::new();
    world.settings("[hosts.same]\nexec = ['sh', '-c']");
    world.write("tasks.toml", entry("web", "old"));
    world.cli(&["up", "-d"]);
    let mut mcp = world.mcp();
    mcp.call("task_list", json!({}));
    let far = "[tasks.far]\nhost = 'same'\ncommand = 'sleep 600'\n";
    world.replace("tasks.toml", &(entry("web", "old") + far));
    let notices = await_notice(&mut mcp, "far ");
    assert_eq!(notices[0], "far was started: it is new in the task file");
}
