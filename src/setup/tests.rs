//! Every test works in a temporary project and home.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Action::*, Client::*, Scope::*, *};

const PROGRAM: &str = "/opt/bin/taskward";
const CODEX: &str = "home/.codex/config.toml";

fn codex_entry() -> String {
    let names = Codex.stripped_variables();
    format!(
        "[mcp_servers.taskward]\ncommand = {PROGRAM:?}\nargs = [\"mcp\"]\nenv_vars = {names:?}\n"
    )
}

struct Machine {
    root: TempDir,
    base_dirs: BaseDirs,
    program: PathBuf,
}

impl Machine {
    fn with(files: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        let (project, home) = (root.path().join("app"), root.path().join("home"));
        let base_dirs = BaseDirs { project, home, env: [].into() };
        let machine = Self { root, base_dirs, program: PROGRAM.into() };
        for (file, text) in files {
            fs::create_dir_all(machine.path(file).parent().unwrap()).unwrap();
            fs::write(machine.path(file), text).unwrap();
        }
        machine
    }

    fn plan(&self, client: Client, scope: Scope, action: Action) -> Result<Vec<Edit>> {
        plan(Request { client, scope, action, base_dirs: &self.base_dirs, program: &self.program })
    }

    /// The number of files that changed.
    fn run(&self, client: Client, scope: Scope, action: Action) -> Result<usize> {
        let edits = self.plan(client, scope, action)?;
        apply(&edits).map(|()| edits.iter().filter(|edit| !edit.changed.is_empty()).count())
    }

    fn path(&self, file: &str) -> PathBuf {
        self.root.path().join(file)
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.text(file)).unwrap()
    }
}

#[test]
fn each_client_gets_its_own_form_once_and_loses_it_on_removal() {
    let entry = json!({ "type": "stdio", "command": PROGRAM, "args": ["mcp"] });
    let usual = json!({ "mcpServers": { "taskward": entry } });
    let vscode = json!({ "servers": { "taskward": {
        "type": "stdio", "command": PROGRAM, "args": ["mcp"], "cwd": "${workspaceFolder}",
    } } });
    let gemini = json!({ "mcpServers": { "taskward": { "command": PROGRAM, "args": ["mcp"], "env": {
        "SSH_AUTH_SOCK": "$SSH_AUTH_SOCK", "XAUTHORITY": "$XAUTHORITY",
        "SSL_CERT_FILE": "$SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS": "$NODE_EXTRA_CA_CERTS",
    } } } });
    let cursor = json!({ "mcpServers": { "taskward": {
        "type": "stdio", "command": PROGRAM, "args": ["mcp", "--cwd", "${workspaceFolder}"],
        "env": {
            "SSH_AUTH_SOCK": "${env:SSH_AUTH_SOCK}", "TASKWARD_HOME": "${env:TASKWARD_HOME}",
            "TASKWARD_LOG_DIR": "${env:TASKWARD_LOG_DIR}",
        },
    } } });
    let local = json!({ "mcp": { "taskward": { "type": "local", "command": [PROGRAM, "mcp"] } } });
    let profile = match std::env::consts::OS {
        "macos" => "home/Library/Application Support/Code/User/mcp.json",
        _ => "home/.config/Code/User/mcp.json",
    };
    for (client, in_project, in_home, expected) in [
        (Claude, "app/.mcp.json", "home/.claude.json", &usual),
        (Gemini, "app/.gemini/settings.json", "home/.gemini/settings.json", &gemini),
        (Cursor, "app/.cursor/mcp.json", "home/.cursor/mcp.json", &cursor),
        (Vscode, "app/.vscode/mcp.json", profile, &vscode),
        (Opencode, "app/opencode.json", "home/.config/opencode/opencode.json", &local),
    ] {
        for (scope, file) in [(Project, in_project), (User, in_home)] {
            let machine = Machine::with(&[]);
            assert_eq!(machine.run(client, scope, Remove), Ok(0));
            machine.plan(client, scope, Add).unwrap();
            assert_eq!(fs::read_dir(machine.root.path()).unwrap().count(), 0);
            assert_eq!([Add, Add].map(|add| machine.run(client, scope, add)), [Ok(1), Ok(0)]);
            assert_eq!(&machine.json(file), expected);
            assert_eq!(machine.run(client, scope, Remove), Ok(1));
            assert!(!machine.json(file).to_string().contains(NAME), "{file}");
        }
    }
}

#[test]
fn hooks_run_the_program_through_a_shell_whatever_its_path() {
    let codex = &["SessionStart", "UserPromptSubmit", "PostToolUse", "Stop"][..];
    let claude = &[codex, &["PostToolUseFailure"]].concat()[..];
    let gemini = &["SessionStart", "BeforeAgent", "AfterTool", "AfterAgent"];
    for (client, scope, file, events) in [
        (Claude, Project, "app/.claude/settings.json", claude),
        (Claude, User, "home/.claude/settings.json", claude),
        (Codex, Project, "home/.codex/hooks.json", codex),
        (Gemini, Project, "app/.gemini/settings.json", gemini),
    ] {
        let mut machine = Machine::with(&[]);
        machine.program = machine.path("it's \"my\" hook \\ café");
        symlink("/bin/sh", &machine.program).unwrap();
        fs::write(machine.path("hook"), "echo ran").unwrap();
        machine.run(client, scope, AddWithHooks).unwrap();
        assert_eq!(machine.run(client, scope, AddWithHooks), Ok(0));
        let hooks = &machine.json(file)["hooks"];
        let command = hooks["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
        let group = json!([{ "hooks": [{ "type": "command", "command": command }] }]);
        assert_eq!(*hooks, Value::from_iter(events.iter().map(|&event| (event, group.clone()))));
        let mut shell = process::Command::new("sh");
        let output = shell.args(["-c", command]).current_dir(&machine.root).output().unwrap();
        assert_eq!(output.stdout, b"ran\n");
        machine.run(client, scope, Remove).unwrap();
        assert_eq!(machine.json(file)["hooks"], json!({}));
    }
    let refusal = Machine::with(&[]).run(Cursor, Project, AddWithHooks).unwrap_err();
    assert!(refusal.message.ends_with("not for cursor; leave out --hooks and --guard"));
}

#[test]
fn adding_and_removing_gives_back_the_same_bytes() {
    let jsonc = "// top\n{\n\t\"big\": 1e400, /* é */\n\t\"mcpServers\": {\n\t\t// mine\n\t\t\"db\": \
                 {\"command\": \"x\"} // why\n\t},\n\t\"hooks\": {\n\t\t\"AfterTool\": [\n\t\t\t\
                 {\"hooks\": [{\"command\": \"lint hook\"}]}\n\t\t]\n\t}\n}\n";
    let toml = "# top\nmodel = 'x'  # why\n\n[mcp_servers.db]\ncommand = \"x\"\n\n# mine\n[tui]\n";
    let gemini = "app/.gemini/settings.json";
    for (client, file, clean) in [
        (Gemini, gemini, jsonc),
        (Codex, CODEX, toml),
        (Codex, CODEX, "a = 1\nmcp_servers.db.command = 'x'\n"),
    ] {
        let bom = if client == Codex { "\u{feff}" } else { "" };
        let windows = format!("{bom}{}", clean.replace('\n', "\r\n"));
        for saved in [clean, &windows, &format!("{clean}\r\n")] {
            let machine = Machine::with(&[(file, saved)]);
            machine.run(client, Project, AddWithHooks).unwrap();
            let added = machine.text(file);
            assert!(added.contains(PROGRAM));
            assert!(saved != windows || !added.replace("\r\n", "").contains('\n'), "{added:?}");
            machine.run(client, Project, Remove).unwrap();
            assert_eq!(machine.text(file), saved);
        }
    }
}

#[test]
fn edits_touch_only_what_they_must() {
    let old =
        r#"{"mcpServers":{"taskward":{"command":"/old/taskward","args":["mcp","--up"],"env":{}}}}"#;
    let hook = r#"{"hooks":{"Stop":[{"hooks":[{"command":"a"},{"command":"taskward hook"}]}]}}"#;
    let entry = codex_entry();
    let commented = format!("a = 1\n# b = 2\n{entry}[mcp_servers.taskward.env]\nA = 'b'\n[z]\n");
    let moved = "[mcp_servers.taskward]\ncommand = 'taskward' # c\nargs = ['mcp', '--up']\n";
    let moved = &*format!("{moved}{}\n", entry.lines().last().unwrap());
    for (client, action, file, before, after) in [
        (Claude, Add, "app/.mcp.json", old, &*old.replace("/old/taskward", PROGRAM)),
        (
            Claude,
            Remove,
            "app/.claude/settings.json",
            hook,
            r#"{"hooks":{"Stop":[{"hooks":[{"command":"a"}]}]}}"#,
        ),
        (Codex, Add, CODEX, "", &entry),
        (Codex, Add, CODEX, moved, &moved.replace("'taskward'", "\"/opt/bin/taskward\"")),
        (Codex, Remove, CODEX, &commented, "a = 1\n# b = 2\n[z]\n"),
        (Codex, Remove, CODEX, "mcp_servers.taskward.command = 'x'\nb = 1\n", "b = 1\n"),
    ] {
        let machine = Machine::with(&[(file, before)]);
        machine.run(client, Project, action).unwrap();
        assert_eq!(machine.text(file), after);
    }
    let file = "app/.claude/settings.json";
    let machine = Machine::with(&[(file, &hook.replace(" hook", " hook || true"))]);
    machine.run(Claude, Project, AddWithHooks).unwrap();
    let commands = json!([{ "command": "a" }, { "command": "/opt/bin/taskward hook || true" }]);
    assert_eq!(machine.json(file)["hooks"]["Stop"], json!([{ "hooks": commands }]));
}

#[test]
fn sparse_and_inline_files_take_the_entry() {
    for (client, file, text) in [
        (Claude, "app/.mcp.json", " \n"),
        (Gemini, "app/.gemini/settings.json", "// nothing yet"),
        (Claude, "app/.mcp.json", r#"{"mcpServers": null}"#),
        (Codex, CODEX, "mcp_servers = { db = { command = 'x' } }"),
        (Codex, CODEX, "[mcp_servers]\ndb = { command = 'x' }"),
    ] {
        let machine = Machine::with(&[(file, text)]);
        assert_eq!(machine.run(client, Project, Add), Ok(1));
        assert_eq!(inspect(&machine.base_dirs)[0].status, Status::ProgramMissing(PROGRAM.into()));
        assert_eq!(machine.run(client, Project, Remove), Ok(1));
        assert_eq!(inspect(&machine.base_dirs), [], "{}", machine.text(file));
    }
}

#[test]
fn opencode_is_edited_in_the_file_and_form_that_it_uses() {
    let machine = Machine::with(&[("app/opencode.jsonc", r#"{"mcp": {"servers": {}}}"#)]);
    machine.run(Opencode, Project, Add).unwrap();
    assert_eq!(machine.json("app/opencode.jsonc")["mcp"]["servers"][NAME]["type"], "local");
    fs::write(machine.path("app/opencode.json"), "{}").unwrap();
    assert_eq!(machine.run(Opencode, Project, Add), Ok(0));
}

#[test]
fn variables_move_a_clients_folder() {
    for (client, variable, file) in [
        (Claude, "CLAUDE_CONFIG_DIR", "moved/.claude.json"),
        (Codex, "CODEX_HOME", "moved/config.toml"),
        (Gemini, "GEMINI_CLI_HOME", "moved/.gemini/settings.json"),
        (Opencode, "XDG_CONFIG_HOME", "moved/opencode/opencode.json"),
    ] {
        let mut machine = Machine::with(&[]);
        machine.base_dirs.env = [(variable.into(), machine.path("moved").into())].into();
        assert_eq!(machine.plan(client, User, Add).unwrap()[0].path(), machine.path(file));
    }
}

#[test]
fn a_refusal_leaves_every_file_as_it_was() {
    let (mcp, hooks) = ("app/.mcp.json", "app/.claude/settings.json");
    for (client, file, text, cause) in [
        (Claude, mcp, "{\n  \"a\": 1\n  \"b\": 2\n}", ".mcp.json:2:9: this is not valid JSON"),
        (Claude, mcp, "{\n// mine\n}", ".mcp.json:2:1: this is not valid JSON for claude"),
        (Claude, hooks, r#"{"a": 1,}"#, "not valid JSON for claude"),
        (Gemini, "app/.gemini/settings.json", r#"{"a": 1,}"#, "not valid JSON for gemini"),
        (Codex, "home/.codex/hooks.json", "{/**/}", "not valid JSON for codex"),
        (Codex, CODEX, "mcp_servers.taskward = {command='taskward', env_vars=1}", "not a list"),
        (Claude, mcp, "[]", "is not a JSON object"),
        (Claude, mcp, r#"{"mcpServers": []}"#, "\"mcpServers\" is not an object"),
        (Claude, mcp, r#"{"mcpServers": {}, "mcpServers": {}}"#, "is given twice"),
        (Claude, mcp, r#"{"mcpServers": {"taskward": {"url": "u"}}}"#, "does not run taskward"),
        (Claude, hooks, r#"{"hooks": {"Stop": {}}}"#, "\"Stop\" is not a list"),
        (Codex, CODEX, "a = 1\n[b", "config.toml:2:3: this is not valid TOML"),
        (Codex, CODEX, "[[mcp_servers]]", "mcp_servers is not a table"),
        (Codex, CODEX, "[mcp_servers.taskward]\ncommand = 'ssh'", "does not run taskward"),
    ] {
        let machine = Machine::with(&[(file, text)]);
        let refusal = machine.run(client, Project, AddWithHooks).unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal}");
        assert_eq!(machine.text(file), text);
        assert!(file == mcp || !machine.path(mcp).exists());
    }
    for program in ["taskward", "/opt/$HOME/taskward"] {
        let machine = Machine { program: program.into(), ..Machine::with(&[]) };
        assert!(machine.run(Claude, Project, Add).unwrap_err().message.starts_with("the path"));
    }
}

#[test]
fn a_file_that_is_not_utf8_is_refused_and_kept() {
    let machine = Machine::with(&[("app/.mcp.json", "")]);
    for saved in [&b"{\"caf\xe9\": 1}"[..], b"\xff\xfe{\0}\0", b"\xff\xfe"] {
        fs::write(machine.path("app/.mcp.json"), saved).unwrap();
        assert!(machine.run(Claude, Project, Add).unwrap_err().message.contains("not UTF-8"));
        assert_eq!(fs::read(machine.path("app/.mcp.json")).unwrap(), saved);
    }
}

#[test]
fn a_file_saved_after_planning_stops_the_whole_edit() {
    let machine = Machine::with(&[("app/.claude/settings.json", "{}")]);
    let edits = machine.plan(Claude, Project, AddWithHooks).unwrap();
    fs::write(machine.path("app/.claude/settings.json"), "{ }").unwrap();
    assert!(apply(&edits).unwrap_err().message.contains("changed while"));
    assert_eq!(machine.text("app/.claude/settings.json"), "{ }");
    assert_eq!(fs::read_dir(machine.path("app")).unwrap().count(), 1);
}

#[test]
fn symlinks_and_modes_are_kept() {
    let machine = Machine::with(&[("home/dotfiles/old", "{}"), ("app/README", "")]);
    let mode = |file| fs::metadata(machine.path(file)).unwrap().permissions().mode() & 0o777;
    fs::set_permissions(machine.path("home/dotfiles/old"), Permissions::from_mode(0o664)).unwrap();
    for (scope, link, target, expected) in [
        (Project, "app/.mcp.json", "../home/dotfiles/old", 0o664),
        (User, "home/.claude.json", "dotfiles/new", 0o600),
    ] {
        symlink(target, machine.path(link)).unwrap();
        machine.run(Claude, scope, Add).unwrap();
        assert!(machine.path(link).is_symlink() && machine.text(link).contains(PROGRAM));
        assert_eq!(mode(link), expected);
    }
}

#[test]
fn inspection_tells_each_registration_and_fault_once() {
    let bare = r#"{"mcpServers": {"taskward": {"command": "taskward"}}}"#;
    let mut machine = Machine::with(&[
        ("app/.gemini/settings.json", "{"),
        ("home/.cursor/mcp.json", bare),
        ("app/.vscode/mcp.json", "{}"),
    ]);
    machine.run(Codex, Project, Add).unwrap();
    machine.program = machine.path(NAME);
    symlink("/bin/sh", &machine.program).unwrap();
    machine.run(Claude, Project, AddWithHooks).unwrap();
    let found = inspect(&machine.base_dirs).into_iter().map(|it| (it.setup_command(), it.status));
    let unparsable = machine.run(Gemini, Project, Add).unwrap_err();
    let expected = [
        ("claude", Status::Registered(machine.program.clone())),
        ("claude --hooks", Status::Registered(machine.program.clone())),
        ("codex --user", Status::ProgramMissing(PROGRAM.into())),
        ("gemini", Status::Unparsable(unparsable)),
        ("cursor --user", Status::ProgramNotAbsolute(NAME.into())),
    ];
    let expected = expected.map(|(rest, status)| (format!("taskward setup {rest}"), status));
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn fuzz_codex_settings() {
    let seeds = [
        "a = 1\r\n\n# b\n[mcp_servers.b]\nc = 2\n",
        "mcp_servers = { b = {} }",
        "[mcp_servers.taskward] # a\ncommand = 'taskward'\nargs = []\nenv.A = 'b'",
    ];
    assert_refused_or_edited_into_a_readable_file(Codex, CODEX, &seeds);
}

#[test]
fn fuzz_json_settings() {
    let seeds = [
        r#"{"mcpServers": {"a": {}}, "hooks": {"AfterTool": [{"hooks": []}]}}"#,
        "// a\r\n{\"mcpServers\": {\"taskward\": {\"command\": \"taskward\"}/**/}, \"hooks\": null}",
    ];
    assert_refused_or_edited_into_a_readable_file(Gemini, "app/.gemini/settings.json", &seeds);
}

fn assert_refused_or_edited_into_a_readable_file(client: Client, file: &str, seeds: &[&str]) {
    crate::fuzz::fuzz_text(seeds, |text| {
        let machine = Machine::with(&[(file, text)]);
        if machine.run(client, Project, AddWithHooks).is_err() {
            return assert_eq!(machine.text(file), text);
        }
        assert_eq!(machine.run(client, Project, AddWithHooks), Ok(0));
        machine.run(client, Project, Remove).unwrap();
        assert_eq!(inspect(&machine.base_dirs), []);
    });
}

#[test]
fn an_entry_that_runs_another_command_of_taskward_is_refused() {
    let json = r#"{"mcpServers":{"taskward":{"command":"/old/taskward-0.1","args":["serve"]}}}"#;
    let toml = "[mcp_servers.taskward]\ncommand = 'taskward'\nargs = ['serve']";
    let machine = Machine::with(&[("app/.mcp.json", json), (CODEX, toml)]);
    for client in [Claude, Codex] {
        assert!(
            machine.run(client, Project, Add).unwrap_err().message.contains("`taskward serve`")
        );
    }
}
