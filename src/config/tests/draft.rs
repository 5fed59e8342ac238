use std::path::Path;

use proptest::prelude::*;
use serde_json::json;

use super::{folder_with, seeded};
use crate::{
    config::{TaskFile, draft, draft::draft_with},
    task::{Kind, Spec},
};

/// The tasks drafted for `dir`, each as `NAME: COMMAND [what is unusual about it]`, and then the
/// commands that became comments.
fn tasks_in(dir: &Path) -> Vec<String> {
    let text = draft_with(dir, &|program| !["absent", "air", "uvicorn"].contains(&program)).text;
    let file = TaskFile::parse(&text, &dir.join("tasks.toml")).unwrap();
    let traits = |spec: &Spec| {
        let all = [
            (spec.cwd != dir)
                .then(|| format!("in {}", spec.cwd.strip_prefix(dir).unwrap().display())),
            (spec.kind == Kind::Job).then(|| "job".into()),
            (spec.kind == Kind::Service && !spec.autostart).then(|| "manual".into()),
            spec.port.map(|port| format!("port {}", u16::from(port))),
            spec.port_template.clone(),
            spec.env.contains_key("PORT").then(|| "PORT".into()),
            (!spec.env_file.is_empty()).then(|| ".env".into()),
            spec.depends_on.first().map(|name| format!("after {name}")),
        ];
        String::from_iter(all.into_iter().flatten().map(|word| format!(" [{word}]")))
    };
    let tasks =
        file.tasks.iter().map(|(name, spec)| format!("{name}: {}{}", spec.command, traits(spec)));
    let own_part = text.split("# A service with").next().unwrap();
    let comments = own_part.lines().filter_map(|line| line.strip_prefix("# command = "));
    tasks.chain(comments.map(|command| format!("# {}", command.trim_matches('"')))).collect()
}

#[track_caller]
fn assert_drafts(cases: &[(Files, &[&str])]) {
    let drafts =
        cases.iter().map(|(files, tasks)| (files, tasks_in(folder_with(files).path()), tasks));
    let wrong: Vec<_> = drafts
        .filter(|(_, got, tasks)| got != *tasks)
        .map(|(files, got, _)| format!("{files:?} gave {got:?}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

type Files<'a> = &'a [(&'a str, &'a str)];

const DEV: (&str, &str) = ("package.json", r#"{"scripts": {"dev": "vite"}}"#);

const FRESH: &str = r#"{"scripts": {"dev": "vite"}, "dependencies": {"vite": "8"}}"#;
const API: &str = "from fastapi import FastAPI\napi = FastAPI()\n";

#[test]
#[rustfmt::skip]
fn a_procfile_gets_a_free_port_only_where_its_command_takes_one() {
    let procfile = "\u{feff}# a: b\r\nweb: puma\r\n\r\nrelease : migrate \"a:b\"\r\n";
    assert_drafts(&[
        (&[], &[]),
        (&[("Procfile", procfile)], &["web: puma [port 0]", "release: migrate \"a:b\" [job]"]),
        (&[("Procfile", "a: b"), ("Procfile.dev", "web: rails s -p 3000"), (".env", "")],
            &["web: rails s -p 3000 [port 3000] [.env]"]),
        (&[("Procfile", "web: env PORT=3000 puma")], &["web: env PORT=3000 puma [port 3000]"]),
        (&[("Procfile", "web: puma -b tcp://0.0.0.0:9292")], &["web: puma -b tcp://0.0.0.0:9292 [PORT]"]),
        (&[("Procfile", "web: wait -p 5432 && x $PORT")], &["web: wait -p 5432 && x $PORT [port 0]"]),
        (&[("Procfile", "web: puma"), (".env", "PORT=4000")], &["web: puma [${PORT:-auto}] [.env]"]),
        (&[("Procfile", "web: node a.js"), ("a.js", "process.env.PORT")], &["web: node a.js [port 0]"]),
        (&[("Procfile", "web: node a.js")], &["web: node a.js [PORT]"]),
        (&[("Procfile", "web: npm run dev"), DEV], &["web: npm run dev"]),
        (&[("Procfile", "a:\u{a0}b\u{a0}c"), (".env", "A='")], &["a: b c"]),
        (&[("Procfile", "dev: x"), DEV], &["dev: x", "dev-2: npm run dev [manual]"]),
        (&[("Procfile", "a: absent")], &["a: absent [manual]"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_package_gives_its_server_and_its_jobs() {
    let scripts = r#"{"scripts": {"start": "", "dev": "", "test": "", "css:watch": "", "x": ""}}"#;
    let pinned = r#"{"packageManager": "yarn@4.1.0", "scripts": {"start": ""}}"#;
    let fresh = ("package.json", FRESH);
    assert_drafts(&[
        (&[("package.json", "{ broken")], &[]),
        (&[("package.json", scripts)],
            &["dev: npm run dev", "test: npm run test [job]", "css:watch: npm run css:watch [manual]"]),
        (&[DEV, ("pnpm-lock.yaml", "")], &["dev: pnpm run dev"]),
        (&[DEV, ("bun.lockb", "")], &["dev: bun run dev"]),
        (&[("package.json", pinned), ("package-lock.json", "")], &["start: yarn run start"]),
        (&[fresh], &["install: npm install [job]", "dev: npm run dev [after install]"]),
        (&[fresh, ("node_modules/vite", "")], &["dev: npm run dev"]),
        (&[("package.json", r#"{"scripts": {"start": "node dist/a.js"}}"#)], &["# npm run start"]),
        (&[("package.json", r#"{"bin": "a", "scripts": {"dev": "tsx a.ts"}}"#)], &["# npm run dev"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn no_server_of_a_folder_below_is_started_twice() {
    let root = |json| ("package.json", json);
    let (web, docs) = (("frontend/package.json", DEV.1), ("docs/package.json", DEV.1));
    let (shop, installed) = (("packages/shop/package.json", DEV.1), ("node_modules/a", ""));
    assert_drafts(&[
        (&[web, docs, ("examples/package.json", DEV.1), ("backend/manage.py", "")], &[
            "backend: python3 manage.py runserver $PORT [in backend] [port 8000]",
            "backend:migrate: python3 manage.py migrate [in backend] [job]",
            "docs: npm run dev [in docs] [manual]",
            "frontend: npm run dev [in frontend]",
        ]),
        (&[docs], &["docs: npm run dev [in docs]"]),
        (&[DEV, web], &["dev: npm run dev", "frontend: npm run dev [in frontend]"]),
        (&[root(r#"{"scripts": {"dev": "run-p ui:*", "ui:a": "npm --prefix=frontend run dev"}}"#), web],
            &["dev: npm run dev", "frontend: npm run dev [in frontend] [manual]"]),
        (&[root(r#"{"workspaces": ["packages/*"], "scripts": {"dev": "turbo dev"}}"#), shop, installed],
            &["dev: npm run dev", "shop: npm run dev [in packages/shop] [manual]"]),
        (&[root("{}"), ("pnpm-workspace.yaml", "packages:\n  - 'packages/*' # all\n  - '!docs'\na: b"), shop, docs],
            &["install: pnpm install [job]", "shop: pnpm run dev [in packages/shop] [after install]"]),
        (&[("compose.yml", "services:\n  db:\n    image: x"), DEV], &["dev: npm run dev", "compose: docker compose up"]),
        (&[("compose.yml", "services:\n  a:\n    build: ."), DEV],
            &["dev: npm run dev", "compose: docker compose up [manual]"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_launch_file_gives_its_servers() {
    let launch = r#"{ "configurations": [ // as Claude Code writes it
        { "name": "web", "runtimeExecutable": "npm", "runtimeArgs": ["run", "dev"], "cwd": "${workspaceFolder}/ui", "port": 5173, "autoPort": true },
        { "name": "api", "program": "${workspaceFolder}/a b.js", "args": [1], "port": 8080 },
        { "name": "twin", "runtimeExecutable": "x", "port": "8080" },
        { "name": "own", "runtimeExecutable": "x", "runtimeArgs": ["--port=4000"], "port": 1, "autoPort": true },
        { "name": "away", "runtimeExecutable": "y", "cwd": "/elsewhere" },
        { "name": "attached", "url": "http://localhost:1" },
    ] }"#;
    assert_drafts(&[(&[(".claude/launch.json", launch), ("ui/package.json", DEV.1)], &[
        "web: npm run dev [in ui]",
        "api: node './a b.js' 1 [port 8080]",
        "twin: x [manual] [port 8080]",
        "own: x --port=4000 [port 4000]",
        "# y",
    ])]);
}

#[test]
#[rustfmt::skip]
fn a_dev_target_is_a_task_only_if_it_keeps_running() {
    let both = ".PHONY: dev\ndev: ## run\n\t@$(MAKE) -j2 ui\nui:\n\tcd frontend && npm run dev\n";
    assert_drafts(&[
        (&[("Makefile", both), ("frontend/package.json", DEV.1)],
            &["dev: make dev", "frontend: npm run dev [in frontend] [manual]"]),
        (&[("Makefile", "dev:\n\tpip install -e . uvicorn\n"), DEV], &["dev: npm run dev", "# make dev"]),
        (&[("Makefile", "dev:\n\tdocker compose up -d\n")], &["# make dev"]),
        (&[("Makefile", "dev:\n\tvite &\n")], &["# make dev"]),
        (&[("Makefile", "dev:\n\tair\n")], &["dev: make dev [manual]"]),
        (&[("Makefile", both), ("frontend/package.json", FRESH)], &[
            "dev: make dev [after frontend:install]",
            "frontend:install: npm install [in frontend] [job]",
            "frontend: npm run dev [in frontend] [manual] [after frontend:install]",
        ]),
        (&[("Makefile", "dev := 1\ndevelop:\n\tvite")], &[]),
        (&[("justfile", "dev port='1': a\na:\n  python3 a.py"), ("a.py", "serve_forever()")], &["dev: just dev"]),
        (&[("justfile", "dev name:\n  vite")], &["# just dev"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn python_go_and_rust_give_a_server_only_where_there_is_one() {
    let pyproject = |text| ("pyproject.toml", text);
    let (uv, go) = (("uv.lock", ""), ("go.mod", "module a"));
    assert_drafts(&[
        (&[("manage.py", ""), uv], &[
            "django: uv run python manage.py runserver $PORT [port 0]",
            "migrate: uv run python manage.py migrate [job]",
        ]),
        (&[pyproject("[project]\ndependencies = ['uvicorn', 'pytest']"), ("src/shop/main.py", API)], &[
            "api: uv run uvicorn shop.main:api --app-dir src --reload --port $PORT [port 0]",
            "test: pytest [job]",
        ]),
        (&[pyproject("[project]"), uv, ("main.py", API)], &["# uv run uvicorn main:api --reload --port $PORT"]),
        (&[("requirements.txt", ""), ("venv/bin/flask", ""), ("app.py", "app = Flask(a)\napp.run(port=5001)")],
            &["api: venv/bin/flask --app app.py:app run --debug --port $PORT [manual] [port 5001]"]),
        (&[pyproject("[project.scripts]\ndev = 'a:b'"), uv], &["dev: uv run dev"]),
        (&[pyproject("[project.scripts]\nlint = 'a:b'")], &[]),
        (&[go, ("cmd/a/a.go", "package main\nhttp.ListenAndServe"), ("cmd/b/b.go", "package main")],
            &["a: go run ./cmd/a", "test: go test ./... [job]", "# go run ./cmd/b"]),
        (&[go, ("a.go", "package a")], &["test: go test ./... [job]"]),
        (&[("Cargo.toml", "axum = '1'"), ("src/main.rs", "")], &["app: cargo run", "test: cargo test [job]"]),
        (&[("Cargo.toml", ""), ("src/main.rs", "")], &["test: cargo test [job]", "# cargo run"]),
    ]);
}

#[test]
fn what_is_passed_over_is_named() {
    let procfile = "# fine\n\nweb puma\nidle:\nworker: work";
    let folder = folder_with(&[("Procfile", procfile), ("package.json", "{:}")]);
    assert_eq!(tasks_in(folder.path()), ["worker: work"]);
    let warnings = draft_with(folder.path(), &|_| true).warnings;
    let subjects: Vec<_> =
        warnings.iter().filter_map(|it| it.split(" is left out").next()).collect();
    assert_eq!(subjects, ["package.json", "Procfile:3", "\"idle\" of Procfile"]);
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
