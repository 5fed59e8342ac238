use std::path::Path;

use proptest::prelude::*;
use serde_json::json;

use super::{folder_with, seeded};
use crate::{
    config::{TaskFile, draft},
    task::{Kind, Spec},
};

/// The tasks drafted for `dir`, each as `NAME: COMMAND [what is unusual about it]`.
fn tasks_in(dir: &Path) -> Vec<String> {
    let file = TaskFile::parse(&draft(dir).text, &dir.join("tasks.toml")).unwrap();
    let traits = |spec: &Spec| {
        let all = [
            (spec.kind == Kind::Job, " [job]"),
            (spec.kind == Kind::Service && !spec.autostart, " [manual]"),
            (spec.port.is_some(), " [port]"),
            (!spec.env_file.is_empty(), " [.env]"),
            (spec.stop_command.is_some(), " [stop]"),
        ];
        String::from_iter(all.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word))
    };
    file.tasks
        .iter()
        .map(|(name, spec)| format!("{name}: {}{}", spec.command, traits(spec)))
        .collect()
}

type Files<'a> = &'a [(&'a str, &'a str)];

const DEV: (&str, &str) = ("package.json", r#"{"scripts": {"dev": "vite"}}"#);

#[test]
fn each_source_gives_its_tasks() {
    let procfile = "\u{feff}# a: b\r\nweb: puma\r\n\r\nrelease : migrate \"a:b\"\r\n";
    let scripts = r#"{"scripts": {"start": "", "dev": "", "test": "", "css:watch": "", "x": ""}}"#;
    let pinned = r#"{"packageManager": "yarn@4.1.0", "scripts": {"start": ""}}"#;
    #[rustfmt::skip]
    let cases: &[(Files, &[&str])] = &[
        (&[], &[]),
        (&[("package.json", "{ broken")], &[]),
        (&[("Procfile", procfile)], &["web: puma [port]", "release: migrate \"a:b\" [job]"]),
        (&[("Procfile", "a: b"), ("Procfile.dev", "web: rails s -p 3000"), (".env", "")],
            &["web: rails s -p 3000 [.env]"]),
        (&[("Procfile", "a:\u{a0}b\u{a0}c")], &["a: b c"]),
        (&[("Procfile", "dev: x"), DEV], &["dev: x", "dev-2: npm run dev [manual]"]),
        (&[("Procfile", "js: npm run dev"), DEV], &["js: npm run dev"]),
        (&[("package.json", scripts)],
            &["dev: npm run dev", "test: npm run test [job]", "css:watch: npm run css:watch [manual]"]),
        (&[DEV, ("pnpm-lock.yaml", "")], &["dev: pnpm run dev"]),
        (&[DEV, ("bun.lockb", "")], &["dev: bun run dev"]),
        (&[("package.json", pinned), ("package-lock.json", "")], &["start: yarn run start"]),
        (&[("manage.py", ""), ("uv.lock", "")], &[
            "django: uv run python manage.py runserver $PORT [port]",
            "migrate: uv run python manage.py migrate [job]",
        ]),
        (&[("Cargo.toml", ""), ("src/main.rs", "")], &["app: cargo run", "test: cargo test [job]"]),
        (&[("docker-compose.yml", "")], &["compose: docker compose up [stop]"]),
    ];
    for (files, tasks) in cases {
        assert_eq!(tasks_in(folder_with(files).path()), *tasks);
    }
}

#[test]
fn what_is_passed_over_is_named() {
    let procfile = "# fine\n\nweb puma\nidle:\nworker: work";
    let folder = folder_with(&[("Procfile", procfile), ("package.json", "{,}")]);
    assert_eq!(tasks_in(folder.path()), ["worker: work"]);
    let warnings = draft(folder.path()).warnings;
    let subjects: Vec<_> =
        warnings.iter().filter_map(|it| it.split(" is left out").next()).collect();
    assert_eq!(subjects, ["Procfile:3", "\"idle\" of Procfile", "package.json"]);
}

#[test]
fn a_workspace_package_uses_the_lock_file_above_it() {
    let folder = folder_with(&[(".git", ""), ("yarn.lock", ""), ("apps/a/package.json", DEV.1)]);
    assert_eq!(tasks_in(&folder.path().join("apps/a")), ["dev: yarn run dev"]);
    assert_eq!(draft(&folder.path().join("apps/a")).sources, ["package.json"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_project_gives_a_valid_draft(line in r#"([a.:'"\\\n]|.){0,12}"#, script in "(?s).{0,6}") {
        let package = json!({ "scripts": { format!("dev:{script}"): "" } }).to_string();
        let procfile = format!("web: x{line}\nlast: y");
        let folder = folder_with(&[("Procfile", procfile), ("package.json", package)]);
        prop_assert!(tasks_in(folder.path()).contains(&"last: y".to_owned()));
    }
}
