//! `init`, `validate`, `schema` and `setup`.

use serde_json::{Value, json};

use super::succeed;
use crate::{
    environment::output_of,
    support::{World, text},
};

#[test]
fn init_drafts_a_file_that_comes_up_and_never_overwrites() {
    let world = World::new();
    world.write("Procfile", "web: fixture http 127.0.0.1:$PORT\r\n");
    let draft = succeed(&world, &["init", "--print"]);
    assert_eq!(world.read("tasks.toml"), "");
    assert_eq!(succeed(&world, &["init"]), "wrote tasks.toml from Procfile, with 1 task: web\n");
    assert_eq!(world.read("tasks.toml"), draft);
    assert!(succeed(&world, &["up", "-d"]).contains("ready"));

    world.write("tasks.toml", "mine");
    assert_eq!((world.cli(&["init"]).code, world.read("tasks.toml")), (2, "mine".into()));
}

#[test]
fn the_example_file_is_valid() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/tasks.example.toml");
    assert!(succeed(&World::new(), &["validate", "--config", example]).contains("is valid"));
}

#[test]
fn validate_names_the_place_of_each_kind_of_fault() {
    let world = World::new();
    let refusal = || {
        let ran = world.cli(&["validate"]);
        assert_eq!(ran.code, 2, "{ran:?}");
        ran.stderr
    };
    assert!(refusal().contains("taskward init"));
    world.write("tasks.toml", "[tasks.web]\ncomand = 'x'");
    assert!(refusal().contains("tasks.toml:2:1"));

    world.write("tasks.toml", "[tasks.web]\ncommand = 'x'\ncwd = 'app'\nenv_file = '.env'");
    assert_eq!(world.json(&["validate"])["warnings"].as_array().unwrap().len(), 2);
    assert_eq!((world.cli(&["validate"]).code, world.cli(&["validate", "--strict"]).code), (0, 2));
    world.write("app/file", "");
    world.write(".env", "A=1\nB=\"open");
    assert!(refusal().contains(".env:2:"));
    world.write(".env", "A=1");
    succeed(&world, &["validate", "--strict"]);
}

#[test]
fn the_schema_describes_the_tasks() {
    let schema: Value = serde_json::from_str(&succeed(&World::new(), &["schema"])).unwrap();
    let task = &schema["properties"]["tasks"]["additionalProperties"]["anyOf"][0];
    assert!(task["properties"]["depends_on"].is_object());
}

#[test]
fn setup_adds_once_and_removes_only_its_own() {
    let world = World::new();
    let theirs = "{\n  \"mcpServers\": {\n    \"other\": { \"command\": \"x\" }\n  }\n}\n";
    world.write(".mcp.json", theirs);
    assert!(succeed(&world, &["setup", "claude", "--dry-run"]).starts_with("would register"));
    assert_eq!(world.read(".mcp.json"), theirs);

    assert_eq!(succeed(&world, &["setup", "claude", "--hooks"]).lines().count(), 2);
    let file: Value = serde_json::from_str(&world.read(".mcp.json")).unwrap();
    let entry = &file["mcpServers"]["taskward"];
    assert_eq!(
        (text(&entry["command"]), &entry["args"]),
        (env!("CARGO_BIN_EXE_taskward"), &json!(["mcp"]))
    );
    assert!(world.read(".claude/settings.json").contains("PostToolUse"));
    assert!(succeed(&world, &["setup", "claude", "--hooks"]).contains("already registered"));

    succeed(&world, &["setup", "claude", "--remove"]);
    assert_eq!(world.read(".mcp.json"), theirs);
    assert!(!world.read(".claude/settings.json").contains("taskward"));
}

#[test]
fn setup_for_the_user_writes_only_in_the_home_folder() {
    let world = World::new();
    for client in ["claude", "codex", "gemini", "cursor", "vscode", "opencode"] {
        let answer = world.json(&["setup", client, "--user"]);
        let path = text(&answer["files"][0]["path"]);
        assert!(path.starts_with(world.home.to_str().unwrap()), "{path}");
        assert!(world.read(path).contains(env!("CARGO_BIN_EXE_taskward")));
    }
}

#[test]
fn setup_completes_an_older_entry_and_drops_a_bom_that_its_client_cannot_read() {
    let world = World::new();
    let entry =
        json!({ "command": "taskward", "args": ["mcp"], "env": { "SSH_AUTH_SOCK": "/mine" } });
    let file = json!({ "mcpServers": { "taskward": entry } });
    world.write(".gemini/settings.json", format!("\u{feff}{file}"));
    succeed(&world, &["setup", "gemini"]);
    let file: Value = serde_json::from_str(&world.read(".gemini/settings.json")).unwrap();
    let env = &file["mcpServers"]["taskward"]["env"];
    assert_eq!([&env["SSH_AUTH_SOCK"], &env["XAUTHORITY"]], ["/mine", "$XAUTHORITY"]);

    let path = world.home.join(".codex/config.toml");
    world.write(&path, "[mcp_servers.taskward]\ncommand = 'taskward'\nenv_vars = ['MINE']\n");
    succeed(&world, &["setup", "codex"]);
    let written = world.read(path.to_str().unwrap());
    assert!(written.contains(r#"['MINE', "SSH_AUTH_SOCK", "TASKWARD_HOME", "#), "{written}");
}

#[test]
fn a_server_that_an_editor_starts_at_home_works_in_the_open_folder() {
    let world = World::new();
    world.write("tasks.toml", "");
    let folder = world.write("web/index.html", "").parent().unwrap().to_owned();
    let start = |folder: &str| {
        let mut server = world.command(&["mcp", "--cwd", folder]);
        server.current_dir(&world.home);
        // What clients make of a reference to a variable that is unset.
        server.env("SSL_CERT_FILE", "").env("SSH_AUTH_SOCK", "${env:SSH_AUTH_SOCK}");
        output_of(server, "echo $PWD ${SSL_CERT_FILE-unset} ${SSH_AUTH_SOCK-unset}")
    };
    assert_eq!(start(folder.to_str().unwrap()), format!("{} unset unset", folder.display()));
    assert_eq!(world.json(&["list"])["tasks"].as_array().unwrap().len(), 1);
    assert_eq!(start("${workspaceFolder}"), format!("{} unset unset", world.home.display()));
}

#[test]
fn setup_leaves_a_file_that_it_cannot_parse() {
    let world = World::new();
    world.write(".mcp.json", "{ broken");
    let ran = world.cli(&["setup", "claude", "--hooks"]);
    assert!(ran.code == 2 && ran.stderr.contains(".mcp.json:1:"), "{ran:?}");
    assert_eq!([".mcp.json", ".claude/settings.json"].map(|it| world.read(it)), ["{ broken", ""]);
}
