//! Tasks on other hosts. Here a host is a command prefix that gives a shell with another home.

mod checkouts;
mod entries;
mod relayed;
mod shared_session;
mod shell;
mod streams;
mod up;

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{Mcp, World, eventually, is_alive, kill, pid, text};

/// Runs until the file `go` appears.
const GATED: &str = "echo begun; echo ran >> runs; until [ -e go ]; do sleep 0.05; done; exit 3";
/// Makes a relay greet like one that has no channels, so that a script can read its messages.
const WITHOUT_CHANNELS: &str =
    r#"while read -r it; do printf "%s\n" "$it" | sed s/has_channels/unknown/; done"#;
/// `box` has taskward, and `bare` has not.
const HOSTS: [&str; 2] = ["box", "bare"];

/// Two machines, and the door between them.
struct Pair {
    here: World,
    there: World,
}

impl Pair {
    fn new() -> Self {
        Self::with("", "")
    }

    /// With more of the user's settings, and of each host's entry.
    fn with(settings: &str, entry: &str) -> Self {
        let pair = Self { here: World::new(), there: World::new() };
        let (root, home) = (pair.there.root.display(), pair.there.home.display());
        // Like a login, it talks first. With `deaf` there, it passes on requests and no answers.
        let door = format!(
            "#!/bin/sh\ncd {root}; export HOME={home} TMPDIR={root}/tmp PATH={root}/bin:$PATH\n\
             [ ! -e shut ] || {{ echo 'the door is shut' >&2; exit 255; }}\n\
             echo $$ >> sessions; printf 'Welcome {{\"done\":1}}'; echo Banner >&2\n\
             [ ! -e deaf ] || {{ mv deaf shut; \"$@\" | while read -r line; do\n\
             case $line in *:relay|*:shell|*protocol*) echo \"$line\" | {WITHOUT_CHANNELS};; esac\n\
             done; exit 255; }}\n\
             exec \"$@\""
        );
        let door = pair.program("door", &door);
        let common = format!("exec = [{door:?}]\ndir = {:?}\n{entry}", pair.there.project);
        pair.here.settings(&format!(
            "{settings}\n[hosts.box]\n{common}\n[hosts.bare]\n{common}\nprogram = '/missing'"
        ));
        pair
    }

    fn program(&self, name: &str, script: &str) -> PathBuf {
        let path = self.there.write(self.there.root.join("bin").join(name), script);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Kills the far end of every session.
    fn cut(&self) {
        let sessions = self.there.read("../sessions");
        self.there.write("../sessions", "");
        for pid in sessions.lines().map(|pid| pid.parse().unwrap()).filter(|&pid| is_alive(pid)) {
            let pid = rustix::process::Pid::from_raw(pid as i32).unwrap();
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
        }
    }

    fn shut(&self) {
        self.there.write("../shut", "");
        self.cut();
    }

    fn open(&self) {
        fs::remove_file(self.there.root.join("shut")).unwrap();
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        self.here.cli(&["stop", "--all", "--signal", "KILL", "--host", "bare"]);
    }
}

fn start_gated(mcp: &mut Mcp, pair: &Pair, host: &str) -> Value {
    let ran = mcp
        .call("task_run", json!({ "name": "job", "command": GATED, "host": host, "wait_secs": 0 }));
    pair.there.await_line("runs");
    ran
}

fn next_notices(mcp: &mut Mcp) -> String {
    let mut notices = Value::Null;
    eventually("there is a notice", || {
        notices = mcp.call("task_list", json!({}))["notices"].take();
        !notices.is_null()
    });
    notices.to_string()
}

#[test]
fn a_job_is_reached_by_its_name_alone_across_cuts_and_servers() {
    for host in HOSTS {
        let pair = Pair::new();
        let ran = start_gated(&mut pair.here.mcp(), &pair, host);
        assert_eq!((&ran["status"], &ran["task"]["host"]), (&json!("started"), &json!(host)));
        assert_eq!(text(&ran["task"]["cwd"]), pair.there.project.to_str().unwrap());

        let mut mcp = pair.here.mcp();
        let listed = mcp.call("task_list", json!({}));
        assert_eq!(listed["tasks"].as_array().unwrap().len(), 1, "{listed}");
        assert_eq!(listed["tasks"][0]["state"], "running");
        let again = mcp.call(
            "task_run",
            json!({ "name": "job", "command": GATED, "host": host, "wait_secs": 0 }),
        );
        assert_eq!(again["status"], "already_running");

        let wait = mcp.begin("task_wait", json!({ "name": "job", "wait_secs": 60 }));
        mcp.call("task_status", json!({ "name": "job" }));
        pair.cut();
        pair.there.write("go", "");
        let waited = mcp.finish(wait);
        assert_eq!((&waited["outcome"], &waited["output"]), (&json!("exited"), &json!("begun")));
        assert_eq!(waited["task"]["exit_code"], 3);
        assert_eq!(pair.there.read("runs"), "ran\n");
        assert_eq!(pair.here.cli(&["wait", "job"]).code, 3);

        mcp.call("task_stop", json!({ "name": "job", "purge": true }));
        mcp.refusal("task_status", json!({ "name": "job" }), "not_found");
    }
}

#[test]
fn text_arrives_exactly_as_given() {
    let odd = "-n 'a' \"b\" $(touch hit) `touch hit` \\ %s ! é";
    for host in HOSTS {
        let pair = Pair::new();
        let (dir, value) = (format!("{odd}\nnext"), format!("{odd}\n\n"));
        pair.there.write(format!("{dir}/.keep"), "");
        let command =
            "printf %s \"$V\" > value\npwd > 'where $(it) is'; env | grep -c '^-odd-name=1$'";
        let mut mcp = pair.here.mcp();
        let ran = mcp.call(
            "task_run",
            json!({ "host": host, "name": odd, "cwd": dir, "command": command,
                    "env": { "V": value, "-odd-name": "1" }, "wait_secs": 60 }),
        );
        assert_eq!((text(&ran["task"]["name"]), text(&ran["task"]["command"])), (odd, command));
        assert_eq!(pair.there.read(&format!("{dir}/value")), value, "{ran}");
        let expected = format!("{}/{dir}\n", pair.there.project.display());
        assert_eq!(pair.there.read(&format!("{dir}/where $(it) is")), expected);
        assert_eq!(mcp.call("task_logs", json!({ "name": odd }))["stdout"], "1");
        assert!(!pair.there.project.join("hit").exists() && !pair.there.root.join("hit").exists());

        let ran = mcp.call("task_run", json!({ "host": host, "command": "-x", "wait_secs": 60 }));
        assert_eq!(ran["task"]["exit_code"], 127);
        let missing = json!({ "host": host, "command": "true", "cwd": "nowhere" });
        assert!(mcp.refusal("task_run", missing, "invalid_argument").contains("nowhere"));
    }
}

#[test]
fn a_silent_host_is_unreachable_and_its_task_is_not_dead() {
    let pair = Pair::new();
    start_gated(&mut pair.here.mcp(), &pair, "box");
    pair.shut();
    let mut mcp = pair.here.mcp();
    for tool in ["task_status", "task_wait", "task_stop"] {
        let message = mcp.refusal(tool, json!({ "name": "job" }), "unreachable");
        assert!(message.contains("the door is shut"), "{message}");
    }
    assert!(
        mcp.refusal("task_stop", json!({ "all": true }), "unreachable").contains("job was not")
    );
    let listed = mcp.call("task_list", json!({}));
    assert_eq!((&listed["tasks"], &listed["notices"]), (&json!([]), &Value::Null));
    assert!(text(&listed["hint"]).contains("job (cannot reach box"), "{listed}");

    pair.open();
    assert_eq!(mcp.call("task_stop", json!({ "all": true }))["names"], json!(["job"]));
}

#[test]
fn an_unknown_host_is_refused_with_the_known_ones() {
    let pair = Pair::new();
    pair.here.write(pair.here.home.join(".ssh/config"), "Host gpu *.example\n");
    for host in ["nope", "a.example", "-oProxyCommand=x"] {
        let message =
            pair.here.mcp().refusal("task_list", json!({ "host": host }), "invalid_argument");
        assert!(message.contains("those are bare, box, gpu;"), "{message}");
    }
}

#[test]
fn the_end_of_a_job_is_a_notice_and_holds_a_stop_once() {
    for host in HOSTS {
        let pair = Pair::new();
        let mut mcp = pair.here.mcp();
        start_gated(&mut mcp, &pair, host);
        pair.cut();
        pair.there.write("go", "");
        let notices = next_notices(&mut mcp);
        assert!(notices.contains(&format!("in {host}:")), "{notices}");
        assert!(notices.contains("job failed with exit code 3"), "{notices}");
        assert!(mcp.call("task_list", json!({}))["notices"].is_null());

        let event = pair.here.write("event", r#"{"hook_event_name":"Stop"}"#);
        let hook = pair.here.command(&["hook"]).stdin(fs::File::open(event).unwrap()).output();
        assert!(
            String::from_utf8(hook.unwrap().stdout)
                .unwrap()
                .contains("job failed with exit code 3")
        );
    }
}

#[test]
fn a_wait_that_is_an_mcp_task_is_answered_by_a_later_server() {
    for host in HOSTS {
        let pair = Pair::new();
        let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
        let connect = || Mcp::start_stateless(pair.here.command(&["mcp"]), capabilities.clone());
        let mut mcp = connect();
        start_gated(&mut mcp, &pair, host);
        let id = mcp.result("task_wait", json!({ "name": "job" }))["taskId"].take();
        assert!(text(&id).len() <= 128);

        let mut mcp = connect();
        let mut poll = || mcp.request("tasks/get", json!({ "taskId": id }))["result"].take();
        assert_eq!(poll()["status"], "working");
        pair.there.write("go", "");
        eventually("the task is complete", || poll()["status"] == "completed");
        let waited = poll()["result"]["structuredContent"].take();
        assert_eq!((&waited["task"]["exit_code"], &waited["output"]), (&json!(3), &json!("begun")));
    }
}

#[test]
fn codex_is_woken_on_this_machine() {
    let pair = Pair::new();
    let codex = pair.program("../local/codex", "#!/bin/sh\necho \"$@\" >> \"$HOME/queued\"");
    let mut command = pair.here.command(&["mcp", "--wake", "codex"]);
    let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
    let path = format!("{}:{}", codex.parent().unwrap().display(), path.display());
    command.env("PATH", path);
    let mut mcp = Mcp::start(command);
    mcp.meta = json!({ "threadId": "ann" });
    assert!(text(&start_gated(&mut mcp, &pair, "box")["hint"]).contains("a message will tell you"));
    pair.there.write("go", "");
    let queued = pair.here.await_line("../home/queued");
    assert!(queued.starts_with("queue --thread ann") && queued.contains("exit code 3"), "{queued}");
    assert_eq!(pair.there.read("../home/queued"), "");
}

#[test]
fn the_policy_of_this_machine_holds() {
    for host in HOSTS {
        let pair = Pair::with("[policy]\nallow = ['echo .*']\nsudo = true", "");
        let mut mcp = pair.here.mcp();
        mcp.refusal("task_run", json!({ "host": host, "command": "touch hit" }), "not_allowed");
        mcp.refusal(
            "task_run",
            json!({ "host": host, "command": "echo a", "sudo": true }),
            "not_allowed",
        );
        mcp.call("task_run", json!({ "host": host, "command": "echo a" }));
        for flag in ["--read-only", "--declared-only"] {
            let mut mcp = Mcp::start(pair.here.command(&["mcp", flag]));
            mcp.refusal("task_run", json!({ "host": host, "command": "echo a" }), "not_allowed");
            mcp.refusal(
                "task_ensure",
                json!({ "host": "box", "name": "a", "command": "echo a" }),
                "not_allowed",
            );
        }
        mcp.refusal(
            "task_ensure",
            json!({ "host": "box", "name": "a", "command": "touch hit" }),
            "not_allowed",
        );
        assert!(!pair.there.project.join("hit").exists());
    }
}

/// The stand-in only shows what sudo is asked. The real one is in the real-programs suite.
#[test]
fn sudo_is_asked_without_a_prompt_and_without_values() {
    for host in HOSTS {
        let pair = Pair::with("", "sudo = true");
        pair.program("sudo", "#!/bin/sh\necho \"$1 $2 $3\" > asked; shift 3; exec \"$@\"");
        let mut mcp = pair.here.mcp();
        let job = json!({ "command": "echo $KEY", "env": { "KEY": "secret" }, "sudo": true, "wait_secs": 60 });
        mcp.refusal("task_run", job.clone(), "not_allowed");
        let mut job = job;
        job["host"] = host.into();
        assert_eq!(mcp.call("task_run", job)["output"], "secret");
        assert_eq!(pair.there.read("asked"), "-n --preserve-env=KEY --\n");
    }
}

#[test]
fn stop_ends_the_whole_tree_and_a_timeout_does_too() {
    for host in HOSTS {
        let pair = Pair::new();
        let mut mcp = pair.here.mcp();
        let command =
            "sleep 600 & echo $! > child; (fixture setsid sleep 600 & echo $! > daemon); wait";
        let ran = mcp.call(
            "task_run",
            json!({ "host": host, "name": "tree", "command": command, "wait_secs": 0 }),
        );
        let pids = ["child", "daemon"].map(|file| pair.there.await_line(file).parse().unwrap());
        let stopped = mcp.call("task_stop", json!({ "name": "tree", "signal": "HUP" }));
        assert_eq!((&stopped["status"], &stopped["forced"]), (&json!("stopped"), &Value::Null));
        assert!(!pids.into_iter().chain([pid(&ran)]).any(is_alive));
        assert_eq!(mcp.call("task_status", json!({ "name": "tree" }))["task"]["state"], "stopped");
        assert_eq!(mcp.call("task_stop", json!({ "name": "tree" }))["status"], "already_stopped");
        assert_eq!(mcp.call("task_list", json!({}))["tasks"], json!([]));

        let slow =
            json!({ "host": host, "command": "sleep 600", "timeout_secs": 0.5, "wait_secs": 60 });
        assert_eq!(mcp.call("task_run", slow)["task"]["state"], "timed_out");
    }
}

#[test]
fn one_name_on_two_hosts_is_ambiguous_and_this_machine_comes_first() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    for host in HOSTS {
        start_gated(&mut mcp, &pair, host);
    }
    mcp.refusal("task_status", json!({ "name": "job" }), "ambiguous");
    assert_eq!(
        mcp.call("task_status", json!({ "name": "job", "host": "bare" }))["task"]["host"],
        "bare"
    );
    let local =
        mcp.call("task_run", json!({ "name": "job", "command": "exec sleep 600", "wait_secs": 0 }));
    assert_eq!(pid(&mcp.call("task_status", json!({ "name": "job" }))), pid(&local));
    kill(pid(&local));
    assert_eq!(mcp.call("task_list", json!({}))["tasks"].as_array().unwrap().len(), 3);
}

#[test]
fn a_job_is_read_and_stopped_after_its_folder_there_is_gone() {
    for host in HOSTS {
        let pair = Pair::new();
        let (mut mcp, gone) = (pair.here.mcp(), pair.there.other_project("gone"));
        let command = "rm -r \"$PWD\"; echo result; sleep 600";
        let job =
            json!({ "name": "job", "command": command, "host": host, "cwd": gone, "wait_secs": 0 });
        mcp.call("task_run", job.clone());
        let waited = mcp.call("task_wait", json!({ "name": "job", "pattern": "result" }));
        assert_eq!(mcp.call("task_logs", json!({ "name": "job" }))["stdout"], "result");
        assert_eq!(mcp.call("task_stop", json!({ "name": "job" }))["status"], "stopped");
        assert!(!is_alive(pid(&waited)));
        mcp.refusal("task_run", job, "invalid_argument");
    }
}

#[test]
fn a_job_is_not_started_twice_once_taskward_is_installed_beside_it() {
    let pair = Pair::new();
    let first = start_gated(&mut pair.here.mcp(), &pair, "bare");
    let settings = pair.here.read("../home/.config/taskward/config.toml");
    pair.here.settings(&settings.replace("/missing", env!("CARGO_BIN_EXE_taskward")));
    let mut mcp = pair.here.mcp();
    assert_eq!(start_gated(&mut mcp, &pair, "bare")["status"], "already_running");
    let service = json!({ "name": "job", "command": "sleep 600", "host": "bare" });
    mcp.refusal("task_ensure", service, "invalid_argument");
    mcp.call("task_stop", json!({ "all": true }));
    assert!(!is_alive(pid(&first)));
}

#[test]
fn a_host_is_still_reached_after_the_project_here_is_gone() {
    let pair = Pair::new();
    start_gated(&mut pair.here.mcp(), &pair, "box");
    fs::remove_dir_all(&pair.here.project).unwrap();
    let from_outside = |arguments: &[&str]| -> Value {
        let output = pair.here.command(arguments).current_dir(&pair.here.root).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    };
    let listed = from_outside(&["--json", "list", "--all"]);
    let stopped = from_outside(&["--json", "down", "--project", "project"]);
    fs::create_dir(&pair.here.project).unwrap();
    assert_eq!(listed["tasks"][0]["state"], "running", "{listed}");
    assert_eq!(stopped["names"], json!(["job"]));
}

#[test]
fn a_purge_forgets_the_task_of_a_host_that_was_removed() {
    let pair = Pair::new();
    let mut mcp = pair.here.mcp();
    start_gated(&mut mcp, &pair, "box");
    pair.here.settings("");
    let mut stop = |purge| {
        mcp.refusal("task_stop", json!({ "name": "job", "purge": purge }), "invalid_argument")
    };
    assert!(stop(false).contains("with purge"));
    assert!(stop(true).starts_with("forgot job on box, which could not be stopped"));
    assert_eq!(mcp.call("task_list", json!({})), json!({ "tasks": [] }));
}

#[test]
fn a_silent_host_has_its_own_exit_status_and_all_of_its_tasks_are_named() {
    let pair = Pair::new();
    for name in ["a", "b"] {
        pair.here.json(&[
            "run",
            "--host",
            "box",
            "--name",
            name,
            "--wait-secs",
            "0",
            "--",
            "sleep 600",
        ]);
    }
    pair.shut();
    let (waited, down) = (pair.here.cli(&["wait", "a"]), pair.here.cli(&["down"]));
    pair.open();
    assert_eq!((waited.code, down.code), (255, 255));
    assert!(down.stderr.contains("b, a were not stopped"), "{down:?}");
}

#[test]
fn a_shell_never_answers_for_a_task_that_taskward_keeps() {
    let pair = Pair::new();
    let program = pair.there.root.join("taskward");
    let settings = pair.here.read("../home/.config/taskward/config.toml");
    pair.here.settings(&settings.replace("/missing", program.to_str().unwrap()));
    let mut mcp = pair.here.mcp();
    mcp.call("task_run", json!({ "command": "true", "host": "bare", "wait_secs": 60 }));
    let install = || std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_taskward"), &program).unwrap();
    install();
    let started =
        pair.here.json(&["ensure", "w", "--host", "bare", "--wait-secs", "0", "--", "sleep 600"]);

    fs::remove_file(&program).unwrap();
    pair.cut();
    assert!(
        mcp.refusal("task_stop", json!({ "all": true }), "invalid_argument").contains("is gone")
    );
    install();
    assert_eq!(mcp.call("task_stop", json!({ "all": true }))["names"], json!(["w"]));
    assert!(!is_alive(pid(&started)));
}
