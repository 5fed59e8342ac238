use std::{collections::BTreeSet, path::Path, process::Command};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{assert_refused, folder_with, seeded};
use crate::{
    config::{TaskFile, json_schema},
    error::Result,
    task::{Spec, compile_pattern},
};

const EXAMPLE: &str = include_str!("../../../tasks.example.toml");
const REFERENCE: &str = include_str!("../../../docs/task-file.md");

fn parse(text: &str) -> Result<TaskFile> {
    TaskFile::parse(text, Path::new("/app/tasks.toml"))
}

/// A task whose third line is `line`.
fn task_with(line: &str) -> Result<TaskFile> {
    parse(&format!("[tasks.a]\ncommand = 'x'\n{line}\n[tasks.b]\ncommand = 'y'"))
}

fn schema_keys() -> BTreeSet<String> {
    let table = &json_schema()["properties"]["tasks"]["additionalProperties"]["anyOf"][0];
    table["properties"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn every_key_sets_its_own_field_and_no_other() {
    let cases = [
        ("command", "['a b', 1]", json!(["a b", "1"])),
        ("description", "'é'", json!("é")),
        ("kind", "'job'", json!("job")),
        ("cwd", "'./a/../wéb/'", json!("/app/wéb")),
        ("env", "{ A = 'b', C = '${D}' }", json!({ "A": "b", "C": { "template": "${D}" } })),
        ("env_file", "['.env', '/e']", json!(["/app/.env", "/e"])),
        ("port", "'auto'", json!(0)),
        ("ready_http", "'/up'", json!("/up")),
        ("ready_log", r"'on \d{4}'", json!(r"on \d{4}")),
        ("ready_command", "'r'", json!("r")),
        ("ready_timeout", "90", json!("1m 30s")),
        ("health_http", "'http://localhost:$PORT/'", json!("http://localhost:$PORT/")),
        ("health_command", "'h'", json!("h")),
        ("health_interval", "0.5", json!("500ms")),
        ("depends_on", "['b', 'b']", json!(["b"])),
        ("once", "true\nkind = 'job'", json!(true)),
        ("restart", "'always'", json!("always")),
        ("max_restarts", "0", json!(0)),
        ("watch", "['*.rs', '!x']", json!(["*.rs", "!x"])),
        ("stop_signal", "'INT'", json!("SIGINT")),
        ("stop_timeout", "0", json!("0s")),
        ("stop_command", "'s'", json!("s")),
        ("keep", "['d', '']", json!(["d"])),
        ("timeout", "'1m30s'", json!("1m 30s")),
        ("idle_timeout", "'2h'", json!("2h")),
        ("queue", "'heavy'\nkind = 'job'", json!("heavy")),
        ("memory_limit", "'2GiB'", json!(2_u64 << 30)),
        ("pty", "true", json!(true)),
        ("autostart", "false", json!(false)),
        ("log_limit", "'2MiB'", json!(2 << 20)),
        ("on_exit", "'o'", json!("o")),
        ("error_pattern", "'e'", json!("e")),
        ("ok_pattern", "'k'", json!("k")),
        ("ignore_pattern", "'i'", json!("i")),
        ("check_paths", "['/a', '/b?c']", json!(["/a", "/b?c"])),
        ("browser", "false", json!(false)),
        ("mask_secrets", "false", json!(false)),
        ("host", "'gpu'", json!("gpu")),
    ];
    assert_eq!(BTreeSet::from_iter(cases.iter().map(|case| case.0.to_owned())), schema_keys());
    for (key, written, value) in cases {
        let command = if key == "command" { "" } else { "command = 'x'" };
        let file = parse(&format!("tasks.b = 'y'\n[tasks.a]\n{key} = {written}\n{command}"));
        let mut expected = json!(Spec::default());
        expected["command"] = "x".into();
        expected["cwd"] = if key == "host" { "" } else { "/app" }.into();
        if written.contains("'job'") {
            (expected["kind"], expected["autostart"]) = ("job".into(), false.into());
        }
        expected[key] = value;
        assert_eq!(json!(file.unwrap().tasks["a"]), expected, "{key}");
    }
}

#[test]
fn the_example_and_the_reference_are_valid_and_show_every_key() {
    parse(EXAMPLE).unwrap();
    let example: Value = toml::from_str(EXAMPLE).unwrap();
    let tables = example["tasks"].as_object().unwrap().values().filter_map(Value::as_object);
    assert_eq!(BTreeSet::from_iter(tables.flat_map(|task| task.keys().cloned())), schema_keys());
    for key in schema_keys() {
        assert!(REFERENCE.contains(&format!("\n| `{key}` |")), "{key} is not documented");
    }
    for block in REFERENCE.split("```toml\n").skip(1) {
        parse(block.split("```").next().unwrap()).unwrap();
    }
}

#[test]
fn slips_with_one_meaning_read_as_the_clean_line() {
    for (slip, clean) in [
        ("port = '3000'", "port = 3000"),
        ("port = 3_000", "port = 3000"),
        ("port = 3000.0", "port = 3000"),
        ("port = ' AUTO'", "port = 0"),
        ("env = { A = 1, B = true, C = 1.10 }", "env = { A = '1', B = 'true', C = '1.10' }"),
        ("depends-on = 'b'", "depends_on = ['b']"),
        ("Watch = 'src'", "watch = ['src']"),
        ("env_file = '.env'", "env_file = ['.env']"),
        ("restart = 'on-failure'", "restart = 'on_failure'"),
        ("\u{a0}cwd\u{a0}=\u{a0}'a\u{a0}b'\u{a0}# c", r#"cwd = "a\u00a0b""#),
        ("pty = 'Yes'", "pty = true"),
        ("stop_signal = 'sigint'", "stop_signal = 2"),
        ("timeout = '90'", "timeout = '1m 30s'"),
        ("log_limit = '1 kB'", "log_limit = 1000"),
        ("ready_http = ''\ndepends_on = ''\nwatch = ['']\ncwd = ''\nrestart = false", ""),
        ("kind = 'job'", "kind = 'job'\nautostart = false"),
    ] {
        assert_eq!(task_with(slip).unwrap(), task_with(clean).unwrap(), "{slip}");
    }
    assert_eq!(parse("[tasks]\na = 'x'").unwrap(), parse("[tasks.a]\ncommand = 'x'").unwrap());
}

#[test]
fn any_encoding_and_line_end_reads_as_the_clean_file() {
    let clean = "[tasks.\"café\"]\ncommand = '''\necho é \\\n  b\n'''\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [windows.into_bytes(), utf16, clean.replace('\n', "\r").into_bytes()] {
        let folder = folder_with(&[("t", saved)]);
        let text = TaskFile::read_text(&folder.path().join("t")).unwrap().unwrap();
        assert_eq!(parse(&text).unwrap(), parse(clean).unwrap());
    }
}

#[test]
fn a_bad_line_is_refused_with_its_place_and_cure() {
    for (line, place, cause) in [
        ("comand = 'x'", "3:1", "nearest valid key is \"command\""),
        ("  dependsOn = 'b'", "3:3", "nearest valid key is \"depends_on\""),
        ("environment = {}", "3:1", "nearest valid key is \"env\""),
        ("env-file = 'a'\nenv_file = 'b'", "4:1", "given twice"),
        ("command = 'y'", "3:1", "keep one of the two"),
        ("port = 65536", "3:8", "1 to 65535"),
        ("port = 80.5", "3:8", "1 to 65535"),
        ("max_restarts = -1", "3:16", "a whole number"),
        ("kind = 'daemon'", "3:8", "\"service\" or \"job\""),
        ("restart = true", "3:11", "\"on_failure\" or \"always\""),
        ("timeout = 'soon'", "3:11", "not a duration"),
        ("health_interval = 0", "3:19", "above zero"),
        ("log_limit = 'lots'", "3:13", "not a size"),
        ("stop_signal = 'HALT'", "3:15", "not a signal"),
        ("ready_http = 'localhost:80'", "3:14", "not an http(s) URL"),
        ("ready_log = '('", "3:13", "not a valid regular expression"),
        (r"ready_log = '(\w{99}){99}'", "3:13", "not a valid regular expression"),
        ("watch = ['é', 'a[']", "3:15", "malformed"),
        ("env = ['A=secret']", "3:7", "env must be a table"),
        ("env = { 'A=' = 1 }", "3:16", "cannot name a variable"),
        ("depends_on = ['b', 'bb']", "3:20", "the nearest is \"b\""),
        ("depends_on = 'b, c'", "3:14", "write several names as"),
        ("depends_on = 'b'\nhost = 'gpu'", "3:14", "give both the same host"),
        ("depends_on = 'a'", "3:14", "cycle: a -> a"),
        ("cwd = “web”", "3:7", "curly quotes"),
        (r#"cwd = "C:\web""#, "3:11", "single quotes"),
        ("```toml", "3:8", "Markdown fence"),
        ("<<<<<<< HEAD", "3:9", "merge conflict"),
    ] {
        assert_refused(task_with(line), &format!("/app/tasks.toml:{place}"), cause);
    }
}

#[test]
fn a_bad_structure_is_refused_with_its_place_and_cure() {
    let needs = |name, on| format!("[tasks.{name}]\ncommand = 'x'\ndepends_on = {on}\n");
    let cycle = [("a", "'b'"), ("b", "'c'"), ("c", "'b'")].map(|(name, on)| needs(name, on));
    let clash = [("a", "['w-x', 'b']"), ("b", "'w_x'"), ("w-x", "[]"), ("w_x", "[]")];
    for (text, place, cause) in [
        ("[task.a]\ncommand = 'x'", "1:2", "nearest valid key is \"tasks\""),
        ("[web]\ncommand = 'x'", "1:2", "declared as [tasks.NAME]"),
        ("[tasks.a.b]\ncommand = 'x'", "1:10", "[tasks.\"dotted.name\"]"),
        ("[tasks.web:dev]", "1:11", "[tasks.\"web:dev\"]"),
        ("[[tasks]]\nname = 'a'", "1:1", "tasks must be a table"),
        ("\n[tasks.a]\nport = 1", "2:8", "has no command"),
        ("tasks.a = ' '", "1:11", "the command is empty"),
        ("tasks.'' = 'x'", "1:7", "is empty"),
        (&cycle.concat(), "6:14", "cycle: b -> c -> b"),
        (&clash.map(|(name, on)| needs(name, on)).concat(), "3:15", "TASK_W_X_PORT from both"),
    ] {
        assert_refused(parse(text), place, cause);
    }
}

#[test]
fn limits_hold_at_their_edge() {
    let link = |n| format!("[tasks.t{n}]\ncommand = 'x'\ndepends_on = 't{}'\n", n + 1);
    let chain =
        |count| format!("tasks.t{count} = 'x'\n{}", String::from_iter((1..count).map(link)));
    assert_eq!(parse(&chain(1000)).unwrap().tasks.len(), 1000);
    assert_refused(parse(&chain(1001)), "2999:8", "1,000 tasks at most");
    let command = |bytes| parse(&format!("tasks.a = '{}'", "x".repeat(bytes)));
    command(64 << 10).unwrap();
    assert_refused(command((64 << 10) + 1), "1:11", "64 KiB");
    compile_pattern("the largest that is not compiled to be checked", r"\w{64}").unwrap();
    let shared = format!("env.A = '{}'\n{}", "x".repeat(100_000), chain(1000));
    assert_refused(parse(&shared), "", "32 MiB in all");
    assert_refused(parse(&format!("a = {}", "[".repeat(100_000))), "", "tasks.toml:1:");
}

#[test]
fn only_a_small_regular_text_file_is_read() {
    let folder = folder_with(&[
        ("full", vec![b'#'; 1 << 20]),
        ("over", vec![b'#'; (1 << 20) + 1]),
        ("latin1", b"\n# caf\xe9".to_vec()),
    ]);
    assert!(Command::new("mkfifo").arg(folder.path().join("fifo")).status().unwrap().success());
    let read = |name| TaskFile::read_text(&folder.path().join(name));
    assert_eq!(parse(&read("full").unwrap().unwrap()), Ok(TaskFile::default()));
    assert_eq!((read("none"), read("full/below")), (Ok(None), Ok(None)));
    assert_refused(read("over"), "over", "larger than 1 MiB");
    assert_refused(read("latin1"), "latin1:2:6", "save the file as UTF-8");
    assert_refused(read("fifo"), "fifo", "regular file");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_damage_gives_tasks_or_a_placed_error(at: prop::sample::Index, damage in r#"(?s)(.|[\xa0'"\\\n]){0,6}"#) {
        let mut text = EXAMPLE.to_owned();
        text.insert_str(at.index(text.len()), &damage);
        if let Err(error) = parse(&text) {
            prop_assert!(error.message.starts_with("/app/tasks.toml:"));
        }
    }

    #[test]
    fn any_value_is_taken_or_refused_on_its_line(
        key in prop::sample::select(Vec::from_iter(schema_keys())),
        value in r"(?s).{0,8}|-?[0-9]{1,22}(\.[0-9]|e[0-9]{1,3})? ?(s|h|years|EiB|kB)?",
    ) {
        let line = format!("{key} = {}", Value::from(value));
        if let Err(error) = task_with(&line) {
            prop_assert!(error.message.starts_with("/app/tasks.toml:3:"), "{}", error);
        }
    }
}
