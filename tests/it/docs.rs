//! The manual's examples work, and its links lead somewhere.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::support::{World, text};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let manual =
        fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = manual.chain(
        ["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name)),
    );
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The fenced blocks of a language, each with the rest of its opening line.
fn blocks(language: &str) -> Vec<(String, String)> {
    let mut blocks = Vec::new();
    for (_, page) in pages() {
        for block in page.split("```").skip(1).step_by(2) {
            let (opening, body) = block.split_once('\n').unwrap();
            let (kind, label) = opening.split_once(' ').unwrap_or((opening, ""));
            blocks.extend((kind == language).then(|| (label.to_owned(), body.to_owned())));
        }
    }
    assert!(!blocks.is_empty(), "no {language} block");
    blocks
}

#[test]
fn every_toml_example_is_a_valid_task_file_or_valid_settings() {
    for (_, body) in blocks("toml") {
        let world = World::new();
        if body.contains("[tasks") {
            world.write("tasks.toml", &body);
            assert_eq!(world.json(&["list"]).get("config_error"), None, "{body}");
        } else if !body.contains("[mcp_servers") {
            world.settings(&body);
            assert_ne!(world.json(&["stop", "nothing"])["error"]["code"], "config_error", "{body}");
        }
    }
}

#[test]
fn every_command_has_the_flags_that_it_is_shown_with() {
    let world = World::new();
    let mut checked = 0;
    for (_, body) in blocks("sh") {
        for line in
            body.replace("\\\n", " ").lines().filter_map(|line| line.strip_prefix("taskward "))
        {
            let words = shlex::split(line).unwrap();
            let is_ours = |word: &&str| !["--", "|", ">", "&&", "<"].contains(word);
            // The parser objects to a wrong flag or value before it comes to the request for help.
            let words: Vec<_> =
                words.iter().map(String::as_str).take_while(is_ours).chain(["--help"]).collect();
            let ran = world.cli(&words);
            assert!(ran.code == 0 && ran.stdout.contains("Usage:"), "{line}: {ran:?}");
            checked += 1;
        }
    }
    assert!(checked > 10);
}

#[test]
fn the_tools_are_documented_as_they_are() {
    let world = World::new();
    let tools = world.mcp().request("tools/list", json!({}))["result"]["tools"].take();
    let page = fs::read_to_string(Path::new(ROOT).join("docs/tools.md")).unwrap();
    let calls = blocks("json");
    for tool in tools.as_array().unwrap() {
        let name = text(&tool["name"]);
        let row = page.lines().find(|line| line.starts_with(&format!("| `{name}` |"))).unwrap();
        let [arguments, fields] =
            ["inputSchema", "outputSchema"].map(|it| tool[it]["properties"].as_object().unwrap());
        let own = arguments
            .keys()
            .chain(fields.keys())
            .filter(|it| !["cwd", "host", "hint", "notices"].contains(&it.as_str()));
        own.for_each(|key| assert!(row.contains(&format!("`{key}`")), "{name} has {key}"));
        for (_, body) in calls.iter().filter(|(label, _)| label == name) {
            let call: Value = serde_json::from_str(body).unwrap();
            assert!(
                call.as_object().unwrap().keys().all(|key| arguments.contains_key(key)),
                "{body}"
            );
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(['`', ',', ':'], "")
    };
    for (path, page) in pages() {
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&file)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(
                file.exists() && (heading.is_empty() || has_heading()),
                "{}: {target}",
                path.display()
            );
        }
    }
}
