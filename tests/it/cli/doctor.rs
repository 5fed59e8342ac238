use std::fs;

use super::{beside, succeed};
use crate::support::{World, is_alive, kill, parent_of, pid, text};

/// The topic and the fix of each problem.
fn problems(world: &World) -> Vec<(String, String)> {
    let answer = world.json(&["doctor"]);
    let found = answer["findings"].as_array().unwrap().iter().filter(|it| it["level"] == "problem");
    found.map(|it| (text(&it["topic"]).into(), text(&it["fix"]).into())).collect()
}

/// Runs the command that the only problem's fix gives, as a person would paste it.
fn apply_fix(world: &World) {
    let [(_, fix)] = &problems(world)[..] else { panic!("{:?}", world.cli(&["doctor"])) };
    let command = fix.split('`').nth(1).unwrap();
    assert!(beside(world, "sh").args(["-c", command]).output().unwrap().status.success(), "{fix}");
    assert_eq!(problems(world), []);
}

#[test]
fn a_fresh_machine_is_well_and_stays_untouched() {
    let world = World::new();
    let shown = succeed(&world, &["doctor"]);
    assert!(shown.contains(world.state().to_str().unwrap()) && shown.contains("\n0 problems"));
    assert_eq!(fs::read_dir(&world.home).unwrap().count(), 0);
}

#[test]
fn it_reports_all_that_is_broken_even_without_its_state() {
    let world = World::new();
    world.write(world.state().join("format"), "99");
    world.settings("[limits]\nlive_task = 1");
    world.write("tasks.toml", "[tasks");
    world.write(".mcp.json", "{");
    assert_eq!(world.cli(&["doctor"]).code, 1);
    let topics: Vec<_> = problems(&world).into_iter().map(|(topic, _)| topic).collect();
    assert_eq!(topics, ["state", "settings", "task file", "clients"]);
}

#[test]
fn its_fix_clears_what_a_lost_task_left() {
    let world = World::new();
    let pid = pid(&world.json(&["ensure", "my web", "--", "exec sleep 600"]));
    kill(parent_of(pid));
    apply_fix(&world);
    assert!(!is_alive(pid));
}

#[test]
fn its_fix_clears_a_corrupt_record() {
    let world = World::new();
    succeed(&world, &["run", "--name", "job", "--wait-secs", "60", "--", "true"]);
    drop(world.succeed_keeper("job"));
    world.write(world.status_file("job"), "{");
    apply_fix(&world);
}

#[test]
fn its_fix_mends_a_registration_whose_program_is_gone() {
    let world = World::new();
    world.write(".mcp.json", r#"{"mcpServers":{"taskward":{"command":"/gone/taskward"}}}"#);
    apply_fix(&world);
}

#[test]
fn a_low_limit_on_open_files_is_a_warning() {
    let world = World::new();
    let ran = beside(&world, "sh").args(["-c", "ulimit -n 256; taskward doctor"]).output().unwrap();
    assert!(
        ran.status.success() && String::from_utf8_lossy(&ran.stdout).contains("ulimit -n 4096")
    );
}

#[test]
fn an_unknown_host_and_a_damaged_token_file_are_found() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.web]\ncommand = 'x'\nhost = 'typo'");
    world.write(world.home.join(".config/taskward/tokens.toml"), "[");
    let found = world.cli(&["doctor"]).stdout;
    assert!(found.contains("there is no host typo") && found.contains("tokens.toml"), "{found}");
    assert_eq!(world.cli(&["validate", "--strict"]).code, 2);
}
