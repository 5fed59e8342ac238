//! Secrets in a task's environment do not reach those who read its output.

use serde_json::json;

use crate::support::{World, eventually, text};

const TOKEN: &str = "made-up-token-4711";

fn world_with(task: &str) -> World {
    let world = World::new();
    let url = "postgres://app:made-up-word-0815@localhost/app";
    world.write(".env", format!("API_TOKEN={TOKEN}\nDB_PASSWORD=postgres\nDB_URL={url}\n"));
    world.write("tasks.toml", format!("[tasks.app]\nenv_file = '.env'\n{task}"));
    world
}

#[test]
fn secrets_are_masked_before_they_reach_the_disk() {
    for pty in [false, true] {
        let command = "echo $API_TOKEN $DB_URL >&2; printf \"$OWN_KEY made-up\"";
        let world = world_with(&format!("kind = 'job'\npty = {pty}\ncommand = '{command}'"));
        let mut ensure = world.command(&["ensure", "app"]);
        assert!(ensure.env("OWN_KEY", "made-up-inherited").output().unwrap().status.success());
        let logs = world.mcp().call("task_logs", json!({ "name": "app" })).to_string();
        assert!(logs.contains("[API_TOKEN] postgres://app:[DB_URL]@localhost/app"), "{logs}");
        assert!(logs.contains("[OWN_KEY] made-up"), "{logs}");
        let mut grep = world.command_of("grep".as_ref(), &["-rE", "made-up-(token|word|inh)"]);
        let found = grep.arg(world.state()).arg(world.log_base()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&found.stdout), "");
    }
}

#[test]
fn a_dotenv_file_that_the_program_reads_itself_is_masked() {
    let world = World::new();
    world.write(".env.local", format!("API_KEYS={TOKEN}\nGREETING=made-up-greeting\n"));
    let ran = world.mcp().call("task_run", json!({ "command": "cat .env.local", "wait_secs": 60 }));
    assert_eq!(ran["output"], "API_KEYS=[API_KEYS]\nGREETING=made-up-greeting");
}

#[test]
fn a_password_that_is_a_parameter_is_masked() {
    let world = world_with("kind = 'job'\ncommand = 'echo $JDBC $DOTNET'");
    let variables = |first, second| {
        [
            format!("jdbc:mysql://db/app?password={first}&ssl=1"),
            format!("Host=db;Password={second}"),
        ]
    };
    let [jdbc, dotnet] = variables("made-up-word-1", "made-up-word-2");
    world.write(".env", format!("JDBC={jdbc}\nDOTNET={dotnet}\n"));
    let expected = variables("[JDBC]", "[DOTNET]").join(" ");
    assert_eq!(text(&world.json(&["ensure", "app"])["output"]).trim(), expected);
}

#[test]
fn masking_can_be_turned_off() {
    let world = world_with("kind = 'job'\nmask_secrets = false\ncommand = 'echo $API_TOKEN'");
    assert_eq!(text(&world.json(&["ensure", "app"])["output"]).trim(), TOKEN);

    for (own, expected) in [("", TOKEN), ("mask_secrets = true", "[API_TOKEN]")] {
        let world = world_with(&format!("kind = 'job'\ncommand = 'echo $API_TOKEN'\n{own}"));
        world.write("tasks.toml", format!("mask_secrets = false\n{}", world.read("tasks.toml")));
        assert_eq!(text(&world.json(&["ensure", "app"])["output"]).trim(), expected);
    }
}

#[test]
fn a_secret_in_two_writes_is_masked_and_a_prompt_that_begins_like_one_is_shown() {
    let command = "printf made-up-; sleep 0.2; echo token-4711; printf \"name: made\"; read name";
    let world = world_with(&format!("command = '{command}'"));
    world.cli(&["ensure", "app", "--wait-secs", "0"]);
    eventually("the prompt is whole", || world.cli(&["logs", "app"]).stdout.contains("name: made"));
    assert_eq!(world.cli(&["logs", "app"]).stdout.trim(), "[API_TOKEN]\nname: made");
}

#[test]
fn what_probes_and_a_stop_command_print_is_masked() {
    let fail = "'echo no access with $API_TOKEN; exit 1'";
    let world = world_with(&format!(
        "command = 'sleep 600'\nready_command = {fail}\nready_timeout = 2\nstop_command = {fail}"
    ));
    let masked = "no access with [API_TOKEN]";
    eventually("the probe has failed", || world.cli(&["ensure", "app"]).stdout.contains(masked));
    let stopped = world.json(&["stop", "app"]);
    assert!(text(&stopped["hint"]).contains(masked), "{stopped}");
}

#[test]
fn a_url_keeps_the_token_that_it_needs() {
    let command =
        "echo http://127.0.0.1:$PORT/?token=$API_TOKEN; exec fixture http 127.0.0.1:$PORT";
    let world = world_with(&format!("port = 'auto'\ncommand = '{command}'"));
    let ensured = world.json(&["ensure", "app"]);
    assert!(text(&ensured["task"]["url"]).ends_with(&format!("/?token={TOKEN}")), "{ensured}");
    assert!(world.cli(&["logs", "app"]).stdout.contains("/?token=[API_TOKEN]"));
}
