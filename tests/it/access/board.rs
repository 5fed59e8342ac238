//! What the board says of tasks beyond their states, here and on a host.

use std::path::Path;

use serde_json::{Value, json};

use super::served::{Events, Served, token};
use crate::support::{World, eventually, kill, parent_of, pid, text};

const SERVER: &str = "fixture http 127.0.0.1:0 & cat";

struct Viewer {
    served: Served,
    token: String,
    stream: Events,
}

impl Viewer {
    fn of(world: &World) -> Self {
        let (served, token) = (Served::start(world, &[]), token(world, "person", "write", &[]));
        Self { stream: served.events(&token), served, token }
    }

    fn projects(&mut self) -> Vec<Value> {
        self.stream.board()["projects"].as_array().unwrap().clone()
    }

    /// The row of `name`, on the next board where it is as `is_wanted` says.
    fn row(&mut self, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let projects = self.projects();
            let mut rows = projects.iter().flat_map(|it| it["tasks"].as_array().unwrap());
            if let Some(row) = rows.find(|row| row["name"] == name && is_wanted(row)) {
                return row.clone();
            }
        }
    }

    fn restart(&self, project: &Path, name: &str) {
        let order = json!({ "project": project, "name": name, "action": "restart" });
        assert_eq!(self.served.post(&self.token, "/api/act", &order.to_string()).status, 200);
    }
}

fn has_problems(row: &Value) -> bool {
    row["problems"] != json!([])
}

#[test]
fn of_a_servers_errors_only_those_that_a_check_would_meet_are_problems() {
    let world = World::new();
    world.cli(&["ensure", "web", "--", SERVER]);
    world.cli(&["input", "web", "TypeError: once\n    at handle (app.js:3:9)\nidle"]);
    let mut viewer = Viewer::of(&world);
    assert!(!has_problems(&viewer.row("web", |it| it["usage"].is_object())));

    world.cli(&["input", "web", r#"127.0.0.1 - - [01/Jan/2026 10:00:00] "GET /a HTTP/1.1" 200 -"#]);
    world.cli(&["input", "web", r#"127.0.0.1 - - [01/Jan/2026 10:00:01] "GET /b HTTP/1.1" 500 -"#]);
    let row = viewer.row("web", has_problems);
    assert!(row["problems"].to_string().contains("/b"), "{row}");
    assert_eq!(world.json(&["check", "web"])["verdict"], "ok");
    viewer.row("web", |it| !has_problems(it));
}

#[test]
fn a_build_error_is_gone_after_a_good_check_although_no_success_was_printed() {
    let world = World::new();
    world.cli(&["ensure", "web", "--", SERVER]);
    world.cli(&["input", "web", "✘ [ERROR] Unexpected end of file\n\n    site.mts:4:0:\nidle"]);
    let mut viewer = Viewer::of(&world);
    viewer.row("web", has_problems);

    world.write("site.mts", "");
    assert_eq!(world.json(&["check", "web"])["verdict"], "ok");
    viewer.row("web", |it| !has_problems(it));
}

#[test]
fn a_task_on_a_host_has_usage_problems_and_a_cause_of_staleness() {
    let (here, there) = (World::new(), World::new());
    let home = format!("HOME={}", there.home.display());
    here.settings(&format!("[hosts.box]\nexec = ['env', {home:?}]\ndir = {:?}", there.project));
    let shop = here.other_project("shop");
    let entry = "[tasks.far]\nhost = 'box'\ncommand = 'echo up; cat'\nready_log = 'up'\n";
    here.write(shop.join("tasks.toml"), entry);
    here.json(&["ensure", "far", "--cwd", shop.to_str().unwrap()]);
    let mut viewer = Viewer::of(&here);
    assert!(!has_problems(&viewer.row("far", |it| it["usage"]["memory_bytes"].as_u64() > Some(0))));

    there.cli(&["input", "far", "src/a.ts(3,7): error TS2322: Type 'x' is not assignable."]);
    assert_eq!(viewer.row("far", has_problems)["problems"][0]["file"], "src/a.ts");
    here.write(shop.join("tasks.toml"), format!("{entry}env.A = '1'"));
    let row = viewer.row("far", |it| it["staleness"].is_string());
    assert!(text(&row["staleness"]).starts_with("its env changed"), "{row}");
}

#[test]
fn a_killed_keeper_shows_although_no_file_changes() {
    let world = World::new();
    world.cli(&["ensure", "t", "--ready-log", "up", "--", "echo up; cat"]);
    let mut viewer = Viewer::of(&world);
    viewer.row("t", |it| it["usage"].is_object());
    kill(parent_of(pid(&world.json(&["status", "t"]))));
    viewer.row("t", |it| it["state"] == "lost");
}

#[test]
fn a_restart_keeps_the_environment_of_the_shell_that_started_the_task() {
    let world = World::new();
    let mut ensure = world.command(&["ensure", "t", "--ready-log", "is", "--", "echo is $A; cat"]);
    assert!(ensure.env("A", "mine").output().unwrap().status.success());
    Viewer::of(&world).restart(&world.project, "t");
    eventually("it is up again", || {
        let task = world.json(&["status", "t"])["task"].take();
        task["run"] == 2 && task["state"] == "ready"
    });
    assert_eq!(text(&world.json(&["status", "t"])["output"]).trim(), "is mine");
}

#[test]
fn folders_of_one_name_are_told_apart_by_their_branches_or_else_their_paths() {
    let world = World::new();
    let folders = ["a/x/shop", "b/x/shop", "blog"].map(|it| world.other_project(it));
    for folder in &folders {
        world.write(folder.join("tasks.toml"), "[tasks]\nt = 'true'");
        world.json(&["ensure", "t", "--wait-secs", "0", "--cwd", folder.to_str().unwrap()]);
    }
    let mut viewer = Viewer::of(&world);
    let mut labels = || Vec::from_iter(viewer.projects().iter().map(|it| it["label"].clone()));
    assert_eq!(labels(), ["shop (a)", "shop (b)", "blog"]);

    std::fs::remove_dir(folders[1].join(".git")).unwrap();
    world.write(folders[0].join(".git/HEAD"), "ref: refs/heads/main\n");
    world.write(folders[0].join(".git/worktrees/b/HEAD"), "ref: refs/heads/fix/cart\n");
    world.write(folders[1].join(".git"), "gitdir: ../../../a/x/shop/.git/worktrees/b\n");
    while labels() != ["shop (main)", "shop (fix/cart)", "blog"] {}
}
