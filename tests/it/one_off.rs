//! `exec`, `env`, `env_of`, and one run of a declared job.

use std::path::Path;

use serde_json::json;

use crate::support::{World, text};

const STACK: &str = r#"
[tasks.db]
command = "fixture http 127.0.0.1:${PORT:-0}"
port = "auto"
[tasks.api]
command = "fixture http 127.0.0.1:${PORT:-0}"
cwd = "api"
port = "auto"
env_file = ".env"
env = { DB = "db:${TASK_DB_PORT}" }
[tasks.web]
command = "sleep 600"
depends_on = ["api"]
env = { API = "${TASK_API_URL}" }
[tasks.test]
kind = "job"
command = "printf '[%s]' suite"
"#;
const SHOW: &str = "echo ${PWD##*/} $PORT $DB $FROM_FILE";

fn world() -> World {
    let world = World::new();
    world.write("tasks.toml", STACK);
    world.write(".env", "FROM_FILE=file\n");
    world.write("api/main", "");
    world
}

#[test]
fn a_one_off_command_has_the_tasks_directory_and_the_ports_that_are_given_later() {
    let world = world();
    let before = world.cli(&["exec", "api", "--", SHOW]).stdout;
    let [api, db] =
        ["api", "db"].map(|name| world.json(&["ensure", name])["task"]["ports"][0].take());
    let expected = format!("api {api} db:{db} file");
    assert_eq!(before.trim(), expected);
    assert_eq!(world.cli(&["exec", "api", "sh", "-c", SHOW]).stdout.trim(), expected);

    let mut mcp = world.mcp();
    let ran = mcp.call("task_run", json!({ "command": SHOW, "env_of": "api", "wait_secs": 30 }));
    assert_eq!((text(&ran["task"]["state"]), text(&ran["output"])), ("completed", &*expected));
    let own =
        json!({ "command": "echo $DB", "env_of": "api", "env": { "DB": "own" }, "wait_secs": 30 });
    assert_eq!(mcp.call("task_run", own)["output"], "own");
    mcp.refusal("task_run", json!({ "command": "true", "env_of": "apo" }), "not_found");
}

#[test]
fn exec_has_the_callers_input_and_the_commands_status_and_is_no_task() {
    let world = world();
    let piped = "echo typed | taskward exec api -- 'cat; echo ${TASKWARD_RUN-none}; exit 7'";
    let output = world.command_of(Path::new("sh"), &["-c", piped]).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"typed\nnone\n"[..]));
    assert_eq!(world.cli(&["exec", "api", "--", "./no-such-program", "x"]).code, 127);
    assert_eq!(world.json(&["status", "api"])["task"]["state"], "declared");

    let ran = world.cli(&["exec", "web", "--", "true"]);
    assert!(ran.code == 0 && ran.stderr.contains("TASK_API_URL is empty"), "{ran:?}");
    world.json(&["ensure", "api"]);
    let ran = world.cli(&["exec", "web", "--", "echo $API"]);
    assert!(ran.stdout.starts_with("http://") && ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn env_prints_the_declared_variables_so_that_eval_runs_nothing() {
    let world = world();
    let odd = "it's $(touch ran) `touch ran`; \\ \"é\"\n!x";
    let env = format!("env = {{ ODD = {}, 'a;touch ran' = 'x' }}", json!(odd));
    world.write("tasks.toml", format!("[tasks.t]\ncommand = 'x'\nport = 4321\n{env}"));
    let script = r#"eval "$(taskward env t)"; printf %s "$PORT $ODD""#;
    for shell in ["sh", "bash"] {
        let output = world.command_of(Path::new(shell), &["-c", script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("4321 {odd}"));
    }
    assert!(!world.project.join("ran").exists());
    assert_eq!(
        world.json(&["env", "t"]),
        json!({ "ODD": odd, "PORT": "4321", "TASK_T_PORT": "4321", "a;touch ran": "x" })
    );
}

#[test]
fn a_declared_job_takes_more_arguments_for_one_run() {
    let world = world();
    assert_eq!(world.json(&["run", "test", "--", "a b", "$HOME"])["output"], "[suite][a b][$HOME]");
    let mut mcp = world.mcp();
    let ran = mcp.call("task_run", json!({ "name": "test", "wait_secs": 30 }));
    assert_eq!((text(&ran["output"]), &ran["task"]["run"]), ("[suite]", &json!(2)));
    for (arguments, cause) in [
        (json!({ "name": "api" }), "is a service"),
        (json!({}), "command is missing"),
        (json!({ "name": "test", "command": "true" }), "is declared"),
    ] {
        assert!(mcp.refusal("task_run", arguments, "invalid_argument").contains(cause));
    }

    let job = |name: &str, rest: &str| format!("[tasks.{name}]\nkind = 'job'\n{rest}\n");
    let jobs = [
        job("placed", r#"command = 'echo "$@"; false'"#),
        job("commented", "command = 'echo # all'"),
        job("slow", "command = 'sleep 600'"),
        job("blocked", "command = 'true'\ndepends_on = 'placed'"),
    ];
    world.write("tasks.toml", jobs.concat());
    assert_eq!(world.json(&["run", "placed", "--", "one"])["output"], "one");
    assert_eq!(world.cli(&["run", "placed"]).code, 1);
    assert_eq!(world.cli(&["run", "commented", "--", "one"]).code, 2);
    assert_eq!(world.json(&["run", "blocked"])["error"]["code"], "dependency_failed");
    assert_eq!(world.cli(&["run", "slow", "--wait-secs", "0.1"]).code, 124);
    assert!(world.cli(&["run", "slow", "--", "1"]).stderr.contains("another command"));
}

#[test]
fn a_live_run_with_more_arguments_does_not_pass_for_the_declared_job() {
    let world = World::new();
    world.write(
        "tasks.toml",
        "[tasks.test]\nkind = 'job'\ncommand = 'sleep 0'\n\
         [tasks.deploy]\nkind = 'job'\ncommand = 'true'\ndepends_on = 'test'",
    );
    assert_eq!(world.cli(&["run", "test", "--wait-secs", "0.1", "--", "600"]).code, 124);
    for command in [&["ensure", "test"][..], &["up", "-d", "test"], &["run", "deploy"]] {
        let answer = world.json(&[command, &["--wait-secs", "1"]].concat()).to_string();
        assert!(answer.contains("test is running with another command"), "{answer}");
    }
    assert_eq!(world.cli(&["restart", "test"]).code, 0);
    assert_eq!(world.cli(&["run", "deploy"]).code, 0);
}

#[test]
fn the_policy_covers_one_off_commands() {
    let world = world();
    let commands: [&[&str]; 5] = [
        &["exec", "api", "--", "true"],
        &["run", "--env-of", "api", "--", "true"],
        &["run", "test", "--", "more"],
        &["run", "test", "-e", "A=1"],
        &["run", "test"],
    ];
    for (policy, statuses) in [
        ("read_only = true", [2, 2, 2, 2, 2]),
        ("declared_only = true", [2, 2, 2, 2, 0]),
        ("allow = ['printf .* suite']", [2, 2, 2, 0, 0]),
        ("allow = ['true']", [0, 0, 2, 2, 2]),
    ] {
        world.settings(&format!("[policy]\n{policy}"));
        assert_eq!(commands.map(|words| world.cli(words).code), statuses, "{policy}");
    }
}
