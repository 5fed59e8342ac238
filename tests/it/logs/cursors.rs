//! Reading on from a cursor: every line once, or a count of what is gone.

use serde_json::{Value, json};

use super::{log_file, logs, numbers, order, run, start_shell};
use crate::support::{Mcp, World, text};

/// Reads until there is no more, and returns the lines and the bytes that were skipped.
fn read_on(mcp: &mut Mcp, cursor: &mut Value) -> (Vec<u32>, u64) {
    let (mut lines, mut skipped) = (Vec::new(), 0);
    loop {
        let mut page = logs(mcp, json!({ "cursor": cursor, "tail": 1000, "merged": true }));
        lines.extend(numbers(text(&page["output"])));
        skipped += page["skipped_bytes"].as_u64().unwrap_or(0);
        *cursor = page["cursor"].take();
        if page["more"] != true {
            return (lines, skipped);
        }
    }
}

#[test]
fn every_line_comes_once_across_rotation_and_both_kinds_of_restart() {
    let world = World::new();
    world.settings("limits.log_limit = '64KiB'");
    let mut mcp = world.mcp();
    let mut cursor = start_shell(&mut mcp)["cursor"].take();
    let (mut read, mut first_file) = (Vec::new(), None);

    for batch in 0..12 {
        let (first, last) = (batch * 2000 + 1, batch * 2000 + 2000);
        order(&mut mcp, &format!("seq {first} {last} >&{}", 1 + batch % 2), &last.to_string());
        first_file.get_or_insert_with(|| log_file(&mut mcp));
        match batch % 3 {
            1 => drop(start_shell(&mut mcp)),
            2 => mcp = world.mcp(),
            _ => {}
        }
        let (lines, skipped) = read_on(&mut mcp, &mut cursor);
        assert_eq!(skipped, 0);
        read.extend(lines);
    }
    assert_eq!(read, (1..=24_000).collect::<Vec<_>>());
    assert!(!first_file.unwrap().exists(), "the log never rotated");
}

#[test]
fn what_rotation_dropped_is_counted() {
    let world = World::new();
    world.settings("limits.log_limit = '64KiB'");
    let mut mcp = world.mcp();
    let mut cursor = start_shell(&mut mcp)["cursor"].take();
    order(&mut mcp, "seq 100000 199999", "199999");

    let page = logs(&mut mcp, json!({ "cursor": cursor, "tail": 1 }));
    cursor = page["cursor"].clone();
    let (lines, skipped_later) = read_on(&mut mcp, &mut cursor);
    assert_eq!((skipped_later, &lines), (0, &(lines[0]..200_000).collect::<Vec<_>>()));
    // The gap may end in the middle of a line.
    let first = text(&page["stdout"]).trim_start_matches('…').len() + 1;
    let given = (first + 7 * lines.len()) as u64;
    assert_eq!(page["skipped_bytes"].as_u64().unwrap() + given, 700_000, "{page}");
}

#[test]
fn an_unfinished_line_is_held_back_and_then_comes_whole() {
    let world = World::new();
    let mut mcp = world.mcp();
    let cursor = start_shell(&mut mcp)["cursor"].take();
    order(&mut mcp, r"printf 'one\ntw'", "tw");

    let early = logs(&mut mcp, json!({ "cursor": cursor }));
    assert_eq!((text(&early["stdout"]), text(&early["unfinished"])), ("one", "tw"));
    order(&mut mcp, "echo o", "two");
    assert_eq!(logs(&mut mcp, json!({ "cursor": early["cursor"] }))["stdout"], "two");
}

#[test]
fn the_cursor_of_a_purged_log_is_refused() {
    let world = World::new();
    let mut mcp = world.mcp();
    let cursor = run(&mut mcp, "seq 3")["cursor"].take();
    mcp.call("task_stop", json!({ "name": "job", "purge": true }));
    run(&mut mcp, "seq 9");

    let message =
        mcp.refusal("task_logs", json!({ "name": "job", "cursor": cursor }), "invalid_argument");
    assert!(message.contains("purged"), "{message}");
}
