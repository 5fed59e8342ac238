//! A token's life: made, listed, expired and revoked.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use serde_json::json;

use super::served::{Served, token};
use crate::support::{World, eventually, text};

#[test]
fn a_token_is_shown_once_and_only_its_hash_is_kept() {
    let world = World::new();
    let secret = token(&world, "ci", "read", &["--expires", "30d", "--project", "."]);
    assert!(secret.starts_with("tw_") && secret.len() == 67, "{secret}");

    let file = world.home.join(".config/taskward/tokens.toml");
    assert!(!fs::read_to_string(&file).unwrap().contains(&secret[3..]));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let listed = &world.json(&["token", "list"])["tokens"][0];
    assert_eq!((text(&listed["name"]), text(&listed["scope"])), ("ci", "read"));
    assert_eq!(listed["project"], json!(world.project));
    assert!(text(&listed["expires_at"]) > text(&listed["created_at"]));
    let table = world.cli(&["token", "list"]).stdout;
    assert!(table.contains("ci    read") && !table.contains(&secret[3..]), "{table}");
}

#[test]
fn bad_requests_for_tokens_are_refused_and_change_nothing() {
    let world = World::new();
    token(&world, "ci", "read", &[]);
    for (arguments, cause) in [
        ("create ci --scope write", "already"),
        ("create oauth:alice --scope write", "cannot name"),
        ("create x --scope admin", "possible values"),
        ("create x --scope read --expires soon", "not a duration"),
        ("create x --scope read --expires 0", "at once"),
        ("create x --scope read --project nowhere", "does not exist"),
        ("revoke x", "no token"),
    ] {
        let ran = world.cli(&["token"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>());
        assert!(ran.code == 2 && ran.stdout.is_empty() && ran.stderr.contains(cause), "{ran:?}");
    }
    let tokens = &world.json(&["token", "list"])["tokens"];
    assert_eq!((tokens.as_array().unwrap().len(), &tokens[0]["scope"]), (1, &json!("read")));
}

#[test]
fn tokens_that_are_made_at_once_are_all_kept() {
    let world = &World::new();
    thread::scope(|scope| {
        for number in 0..8 {
            scope.spawn(move || token(world, &format!("t{number}"), "read", &[]));
        }
    });
    assert_eq!(world.json(&["token", "list"])["tokens"].as_array().unwrap().len(), 8);
}

#[test]
fn revoking_ends_an_open_wait_and_spares_the_task() {
    let world = World::new();
    let (served, secret) = (Served::start(&world, &[]), token(&world, "ci", "write", &[]));
    served.call(
        &secret,
        "task_run",
        json!({ "name": "job", "command": "sleep 600", "wait_secs": 0 }),
    );
    let mut waiting =
        served.begin(&secret, "task_wait", &json!({ "name": "job", "wait_secs": 3600 }));
    assert_eq!(waiting.status, 200);

    assert_eq!(world.cli(&["token", "revoke", "ci"]).code, 0);
    // Another token of the same name is another token.
    token(&world, "ci", "write", &[]);
    assert_eq!(served.rpc(&secret, "ping", json!({})).status, 401);
    let last = waiting.message();
    assert!(last["id"] == 7 && text(&last["error"]["message"]).contains("revoked"), "{last}");
    assert_eq!(waiting.next_message(), None);
    assert_eq!(world.json(&["status", "job"])["task"]["alive"], true);
}

#[test]
fn an_expired_token_is_refused_and_frees_its_name() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let lasting = token(&world, "lasting", "read", &["--expires", "1h"]);
    let brief = token(&world, "brief", "read", &["--expires", "200ms"]);
    eventually("it expires", || served.rpc(&brief, "ping", json!({})).status == 401);
    assert_eq!(served.rpc(&lasting, "ping", json!({})).status, 200);
    token(&world, "brief", "read", &[]);
}

#[test]
fn a_damaged_file_admits_nobody_and_is_not_overwritten() {
    let world = World::new();
    let (served, secret) = (Served::start(&world, &[]), token(&world, "ci", "write", &[]));
    assert_eq!(served.rpc(&secret, "ping", json!({})).status, 200);
    world.cli(&["run", "--name", "job", "--wait-secs", "0", "--", "sleep 600"]);
    let mut waiting = served.begin(&secret, "task_wait", &json!({ "name": "job" }));
    let file = world.home.join(".config/taskward/tokens.toml");
    world.replace(file.to_str().unwrap(), "[tokens");

    let cut_short = waiting.message();
    assert!(text(&cut_short["error"]["message"]).contains("cannot check"), "{cut_short}");
    let mut answer = served.rpc(&secret, "ping", json!({}));
    assert_eq!(answer.status, 503);
    assert!(!answer.message().to_string().contains("tokens.toml"));
    let ran = world.cli(&["token", "create", "new", "--scope", "read"]);
    assert!(ran.code == 2 && ran.stderr.contains("tokens.toml is damaged"), "{ran:?}");
    assert_eq!(fs::read_to_string(file).unwrap(), "[tokens");
}
