//! Real tools' output against the table in `tests/captures`.

use std::{collections::BTreeSet, fs, path::PathBuf, sync::LazyLock};

use super::{judge, render};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/captures");

/// An entry of the table.
pub(super) struct Case {
    name: String,
    files: Vec<PathBuf>,
    pub text: String,
    expected: String,
}

pub(super) static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let table = fs::read_to_string(format!("{FOLDER}/expected.txt")).unwrap();
    let mut cases: Vec<Case> = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with(' ') {
            cases.last_mut().unwrap().expected.extend(["\n", line]);
        } else {
            cases.push(Case::read(line));
        }
    }
    cases
});

impl Case {
    fn read(heading: &str) -> Case {
        let (name, expected) = heading.split_once(" => ").unwrap();
        let (tool, steps) = name.split_once(": ").unwrap();
        let files: Vec<PathBuf> =
            steps.split(' ').map(|step| format!("{FOLDER}/{tool}/{step}.log").into()).collect();
        let raw: Vec<u8> = files.iter().flat_map(|file| fs::read(file).unwrap()).collect();
        let text = crate::logs::clean(&raw);
        Case { name: name.to_owned(), files, text, expected: expected.to_owned() }
    }
}

#[test]
fn every_capture_is_judged_as_the_table_says() {
    assert_judged_right(CASES.iter(), "");
}

#[test]
fn a_multiplexers_prefix_changes_nothing() {
    for prefix in ["[0] ", "[web] ", "@shop/web:dev: ", "apps/web dev: ", "web-1  | "] {
        let is_multiplexed =
            |case: &Case| ["turbo", "concurrently"].iter().any(|tool| case.name.starts_with(tool));
        assert_judged_right(CASES.iter().filter(|case| !is_multiplexed(case)), prefix);
    }
}

#[test]
fn the_table_uses_every_capture() {
    let entries = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let tools = entries(PathBuf::from(FOLDER)).filter(|path| path.is_dir());
    let present: BTreeSet<PathBuf> = tools.flat_map(entries).collect();
    assert_eq!(present, CASES.iter().flat_map(|case| case.files.clone()).collect());
}

fn assert_judged_right<'a>(cases: impl Iterator<Item = &'a Case>, prefix: &str) {
    let misjudged: Vec<String> = cases
        .filter_map(|Case { name, text, expected, .. }| {
            let text: String = text.lines().flat_map(|line| [prefix, line, "\n"]).collect();
            let actual = render(&judge(&text));
            (actual != *expected).then(|| format!("{name} => {actual}"))
        })
        .collect();
    assert!(misjudged.is_empty(), "with the prefix {prefix:?}:\n{}", misjudged.join("\n"));
}
